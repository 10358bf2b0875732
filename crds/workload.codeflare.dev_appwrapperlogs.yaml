# Generated from src/api. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: appwrapperlogs.workload.codeflare.dev
spec:
  group: workload.codeflare.dev
  names:
    kind: AppWrapperLog
    listKind: AppWrapperLogList
    plural: appwrapperlogs
    singular: appwrapperlog
  scope: Namespaced
  versions:
  - name: v1beta2
    schema:
      openAPIV3Schema:
        description: The ends of the pods' logs, from an attempt that ended without success.
        properties:
          attempt:
            description: The attempt's number.
            format: int64
            type: integer
          pods:
            description: The blamed pod comes first, if its log could be read.
            items:
              description: The end of one container's log.
              properties:
                container:
                  type: string
                log:
                  type: string
                pod:
                  type: string
              type: object
            type: array
        type: object
    served: true
    storage: true
