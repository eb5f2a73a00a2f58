# Four pods that ask for a GPU as they would of a device plugin. The class has three.
apiVersion: batch/v1
kind: Job
metadata: {name: render}
spec:
  parallelism: 4
  template:
    spec:
      schedulerName: moorage
      restartPolicy: Never
      containers: [{name: main, image: render, resources: {limits: {nvidia.com/gpu: 1}}}]
