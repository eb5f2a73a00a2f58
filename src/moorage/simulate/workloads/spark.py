"""SparkApplications: a driver, which makes its executors once it runs."""

import re
from typing import Any

from moorage.api.limits import brief
from moorage.api.owner import Until
from moorage.api.pod import POD
from moorage.api.volcano import QUEUE_ANNOTATION
from moorage.simulate.manifests import Body, Manifest, value_at
from moorage.simulate.stages import Awaited, Stage
from moorage.simulate.validation.pods import pod_template
from moorage.simulate.validation.rules import Verdict
from moorage.simulate.workloads.children import amended, maker_for
from moorage.simulate.world import World

_LEAST_OVERHEAD = 384  # MiB
_MIB = {"b": 2**-20, "k": 2**-10, "m": 1, "g": 2**10, "t": 2**20, "p": 2**30}
_SIZE = re.compile(r"([0-9]{1,15})(?:([kmgtp])b?|(b))?")
_AS_IN_A_POD = ("affinity", "hostNetwork", "schedulerName", "priorityClassName")


class _BadSetting(Exception):
    """The field, and what is wrong with it."""


def expand_spark_application(world: World, app: Manifest) -> None:
    try:
        driver, executor = (_Role(app, role) for role in ("driver", "executor"))
        templates, wanted = (driver.template(), executor.template()), executor.instances()
    except _BadSetting as error:
        world.findings.error(app.fault(*error.args))
        return
    verdict = Verdict()
    for role, template in zip(("driver", "executor"), templates, strict=True):
        pod_template(template, f"spec.{role}, as a pod", verdict)
    for fault in verdict.faults:
        world.findings.error(app.fault(*fault))
    if verdict.faults or not world.has_room_for(1 + wanted, app):
        return
    named = value_at(app.body, "status", "driverInfo", "podName") or driver.own.get("podName")
    name = str(named or f"{app.name}-driver")
    maker, key = maker_for(world, app, templates[0], "spec.driver"), f"{app.namespace}/{name}"
    maker.make_if_missing(name, maker.labels)
    if key not in world.pods:  # it has finished
        return
    metadata = {"name": name, "namespace": app.namespace, "uid": world.pods[key].metadata.uid}
    owner = Manifest(POD, {"metadata": metadata}, app.place)
    maker, before = maker_for(world, app, templates[1], "spec.executor", owner), len(world.made)
    for number in range(len(world.active_pods((app.namespace, POD.name, name))), wanted):
        labels = maker.labels | {"spark-exec-id": str(number + 1)}
        maker.make_if_missing(f"{app.name}-exec-{number + 1}", labels)
    world.stages.append(Stage(world.made[before:], [Awaited(key, [key], Until.READY)]))


class _Role:
    """Most settings are a field, or else a key of `sparkConf`."""

    def __init__(self, app: Manifest, role: str) -> None:
        self.own: Body = app.spec.get(role, {})
        self._app, self._role = app, role
        self._conf: dict[str, str] = app.spec.get("sparkConf", {})

    def instances(self) -> int:
        conf, dynamic = "spark.dynamicAllocation.", self._app.spec.get("dynamicAllocation", {})
        is_dynamic = dynamic.get("enabled", self._conf.get(f"{conf}enabled") == "true")
        counts = [self._number(self._setting("instances", int(not is_dynamic)))]
        for key in ("initialExecutors", "minExecutors") if is_dynamic else ():
            counts.append(dynamic.get(key) or self._number(self._from_conf(conf + key, 0)))
        return int(max(counts))

    def template(self) -> Body:
        own, app = self.own, self._app.spec
        given = {"spec": {}} | own.get("template", {})
        spec, name = given["spec"], f"spark-kubernetes-{self._role}"
        containers = spec.get("containers") or [{"name": name}]
        main = next((each for each in containers if each.get("name") == name), containers[0])
        others = [each for each in containers if each is not main]
        main = main | {"resources": self._resources(main.get("resources", {}))}
        main["ports"] = [*main.get("ports", ()), *own.get("ports", ())]
        more = {key: own[key] for key in _AS_IN_A_POD if key in own}
        more["containers"] = [main, *others, *own.get("sidecars", ())]
        for key in ("initContainers", "tolerations"):
            more[key] = [*spec.get(key, ()), *own.get(key, ())]
        more["volumes"] = [*spec.get("volumes", ()), *self._volumes()]
        more["nodeSelector"] = (
            spec.get("nodeSelector", {})
            | self._prefixed("node.selector.")
            | app.get("nodeSelector", {})
            | self._prefixed(f"{self._role}.node.selector.")
            | own.get("nodeSelector", {})
        )
        if scheduler := app.get("batchScheduler"):
            more["schedulerName"] = scheduler
        labels = self._app.metadata.get("labels", {}) | self._prefixed(f"{self._role}.label.")
        labels |= own.get("labels", {}) | {"spark-role": self._role}
        labels["sparkoperator.k8s.io/app-name"] = self._app.name[:63]
        annotations = self._prefixed(f"{self._role}.annotation.") | own.get("annotations", {})
        if scheduler == "volcano" and (queue := value_at(app, "batchSchedulerOptions", "queue")):
            annotations[QUEUE_ANNOTATION] = queue
        return amended(given, labels, annotations, restartPolicy="Never", **more)

    def _resources(self, given: Body) -> Body:
        role, own, conf = self._role, self.own, self._conf
        cores = own.get("coreRequest") or conf.get(f"spark.kubernetes.{role}.request.cores")
        memory = f"{self._memory()}Mi"
        requests = {"cpu": cores or self._number(self._setting("cores", 1)), "memory": memory}
        limits: Body = {"memory": memory}
        if gpu := own.get("gpu"):
            limits[gpu["name"]] = gpu["quantity"]
        elif vendor := conf.get(f"spark.{role}.resource.gpu.vendor"):
            limits[f"{vendor}/gpu"] = conf.get(f"spark.{role}.resource.gpu.amount", 0)
        kept = {key: size for key, size in given.get("limits", {}).items() if key != "cpu"}
        return {"requests": given.get("requests", {}) | requests, "limits": kept | limits}

    def _memory(self) -> int:
        """In MiB: the heap, and all that Spark asks for beside it."""
        app, heap = self._app.spec, self._size(self._setting("memory", "1g"))
        is_jvm = app.get("type", "Scala") in ("Java", "Scala")
        factor = self._from_conf("spark.kubernetes.memoryOverheadFactor", 0.1 if is_jvm else 0.4)
        if "memoryOverheadFactor" in app:
            factor = "spec.memoryOverheadFactor", app["memoryOverheadFactor"]
        if (key := f"spark.{self._role}.memoryOverheadFactor") in self._conf:
            factor = self._from_conf(key, 0)
        overhead = max(int(heap * self._number(factor)), _LEAST_OVERHEAD)
        total = heap + self._size(self._setting("memoryOverhead", overhead))
        if self._role == "executor" and app.get("type") == "Python":
            total += self._size(self._from_conf("spark.executor.pyspark.memory", 0))
        if self._role == "executor" and self._conf.get("spark.memory.offHeap.enabled") == "true":
            total += self._size(self._from_conf("spark.memory.offHeap.size", 0), unit="b")
        return total

    def _volumes(self) -> list[Body]:
        """Those that it mounts, but for claims that Spark is to make itself."""
        mounted = [mount.get("name") for mount in self.own.get("volumeMounts", ())]
        return [
            volume
            for volume in self._app.spec.get("volumes", ())
            if volume.get("name") in mounted
            and value_at(volume, "persistentVolumeClaim", "claimName") != "OnDemand"
        ]

    def _prefixed(self, prefix: str) -> dict[str, str]:
        prefix = f"spark.kubernetes.{prefix}"
        return {k.removeprefix(prefix): v for k, v in self._conf.items() if k.startswith(prefix)}

    def _setting(self, field: str, default: Any) -> tuple[str, Any]:
        """Where it is written, and its value."""
        if field in self.own:
            return f"spec.{self._role}.{field}", self.own[field]
        return self._from_conf(f"spark.{self._role}.{field}", default)

    def _from_conf(self, key: str, default: Any) -> tuple[str, Any]:
        return f"spec.sparkConf.{key}", self._conf.get(key, default)

    @staticmethod
    def _number(setting: tuple[str, Any]) -> float:
        path, value = setting
        if not re.fullmatch(r"[0-9]{1,10}(\.[0-9]{1,20})?", text := str(value).strip()):
            raise _BadSetting(path, f'"{brief(value)}" is not a number; write it like 2 or 0.4')
        return float(text)

    @staticmethod
    def _size(setting: tuple[str, Any], unit: str = "m") -> int:
        path, value = setting
        if not (match := _SIZE.fullmatch(str(value).strip().lower())):
            raise _BadSetting(path, f'"{brief(value)}" is not a size for Java; write 512m or 2g')
        return int(int(match[1]) * _MIB[match[2] or match[3] or unit])
