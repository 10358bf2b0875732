# Needs the MPI operator, and the rights in config/more-kinds. The workers are removed once the launcher has succeeded.
apiVersion: workload.codeflare.dev/v1beta2
kind: AppWrapper
metadata:
  name: sample-mpijob
  labels:
    kueue.x-k8s.io/queue-name: default-queue
spec:
  components:
  - template:
      apiVersion: kubeflow.org/v2beta1
      kind: MPIJob
      metadata:
        name: sample-mpijob
      spec:
        launcherCreationPolicy: WaitForWorkersReady
        runPolicy:
          backoffLimit: 0
        mpiReplicaSpecs:
          Launcher:
            restartPolicy: Never
            template:
              spec:
                containers:
                - name: launcher
                  image: mpioperator/openmpi:v0.8.2
                  command: [mpirun, --allow-run-as-root, -n, "2", hostname]
                  resources:
                    limits: {cpu: 1}
          Worker:
            replicas: 2
            template:
              spec:
                containers:
                - name: worker
                  image: mpioperator/openmpi:v0.8.2
                  resources:
                    limits: {cpu: 1}
