apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- workload.codeflare.dev_appwrappers.yaml
- workload.codeflare.dev_appwrapperlogs.yaml
- workload.codeflare.dev_appwrapperrecords.yaml
