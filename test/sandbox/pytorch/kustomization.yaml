# The PyTorch sample, fitted to the sandbox's real nodes.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
- ../../../samples/pytorch
- volume.yaml

patches:
- target: {kind: AppWrapper}
  path: pods.yaml
