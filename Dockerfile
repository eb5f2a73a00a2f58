# Both stages must have the same Python: the environment and its bytecode are tied to it.
ARG BASE=python:3.13-slim

FROM ${BASE} AS build
ARG EXTRAS=
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY src src
RUN python -m venv /opt/moorage
RUN /opt/moorage/bin/pip install --no-cache-dir --no-compile --constraint constraints.txt ".${EXTRAS:+[${EXTRAS}]}"
# The root is read-only at run time, so what is not compiled now would be compiled at every start.
RUN /opt/moorage/bin/python -m compileall -q -j 0 --invalidation-mode unchecked-hash /opt/moorage/lib

FROM ${BASE}
# The official image comes without the standard library's bytecode.
RUN python -m compileall -q -j 0 -x '/(tests?|site-packages)/' "$(python -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')"
COPY --from=build /opt/moorage /opt/moorage
ENV PATH=/opt/moorage/bin:$PATH PYTHONDONTWRITEBYTECODE=1 PYTHONUNBUFFERED=1
# A number, so that the kubelet can tell that it is not root.
USER 65532:65532
ENTRYPOINT ["moorage"]
CMD ["run"]
