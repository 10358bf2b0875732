# Two pods of two ranks train, and resume from a shared volume after any fault: kubectl apply -k samples/pytorch
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
- checkpoints.yaml
- appwrapper.yaml

configMapGenerator:
- name: pytorch-script
  files: [train.py]
  options: {disableNameSuffixHash: true}
