from bench.workload import Lead, Workload, app_pod

WORKLOAD = Workload("basic", "identical pods", Lead(speed=2, cpu=5, engine=20), pod=app_pod)
