# Needs NVIDIA's DRA driver. Each of the two pods claims 8 GPUs.
apiVersion: workload.codeflare.dev/v1beta2
kind: AppWrapper
metadata:
  name: sample-claims
  labels:
    kueue.x-k8s.io/queue-name: default-queue
spec:
  components:
  - template:
      apiVersion: resource.k8s.io/v1
      kind: ResourceClaimTemplate
      metadata:
        name: eight-gpus
      spec:
        spec:
          devices:
            requests:
            - name: gpus
              exactly: {deviceClassName: gpu.nvidia.com, count: 8}
  - template:
      apiVersion: batch/v1
      kind: Job
      metadata:
        name: sample-claims
      spec:
        completionMode: Indexed
        completions: 2
        parallelism: 2
        backoffLimit: 0
        template:
          spec:
            restartPolicy: Never
            resourceClaims:
            - {name: gpus, resourceClaimTemplateName: eight-gpus}
            containers:
            - name: train
              image: busybox:1.37
              command: [sleep, "600"]
              resources:
                claims: [{name: gpus}]
