# The default install with the gang-capacity admission check turned on.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
- ../default
- priority-class.yaml
- role.yaml

patches:
- patch: |
    apiVersion: v1
    kind: ConfigMap
    metadata:
      name: appwrapper-operator-config
      namespace: appwrapper-system
    data:
      config.yaml: |
        appwrapper:
          autoscaler:
            gangCapacity:
              enabled: true
