apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: transparentmemoryoffloadingconfigurations.config.katalyst.kubewharf.io
spec:
  group: config.katalyst.kubewharf.io
  scope: Namespaced
  names:
    kind: TransparentMemoryOffloadingConfiguration
    plural: transparentmemoryoffloadingconfigurations
    singular: transparentmemoryoffloadingconfiguration
    shortNames: [tmo]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Selector, type: string, jsonPath: .spec.nodeLabelSelector}
        - {name: Priority, type: integer, jsonPath: .spec.priority}
        - {name: Paused, type: boolean, jsonPath: .spec.paused}
        - {name: Target, type: integer, jsonPath: .status.targetNodes}
        - {name: Canary, type: integer, jsonPath: .status.canaryNodes}
        - {name: Updated, type: integer, jsonPath: .status.updatedTargetNodes}
        - {name: Valid, type: string, jsonPath: '.status.conditions[?(@.type=="Valid")].status'}
        - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Valid")].reason'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: Node agents' settings for offloading cold memory.
          type: object
          properties:
            spec:
              type: object
              required: [config]
              properties:
                config:
                  description: Only agents read it, so it is not checked here.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                nodeLabelSelector: &text {type: string}
                priority: {type: integer, format: int32}
                ephemeralSelector:
                  description: For these nodes alone, until it is deleted at the age given.
                  type: object
                  properties:
                    nodeNames: {type: array, items: *text}
                    lastDuration: *text
                paused: {type: boolean, description: No node is given this configuration meanwhile.}
                updateStrategy:
                  type: object
                  properties:
                    type: {type: string, enum: [RollingUpdate]}
                    rollingUpdate:
                      type: object
                      properties:
                        canary:
                          description: How many of its nodes get it, like 3 or 10%. If absent, all do.
                          x-kubernetes-int-or-string: true
                          pattern: ^(100|[1-9]?[0-9])%$
                revisionHistoryLimit: {type: integer, format: int64, description: Has no effect.}
            status:
              type: object
              properties:
                observedGeneration: {type: integer, format: int64}
                currentHash: *text
                targetNodes: &count {type: integer, format: int32}
                canaryNodes: *count
                updatedTargetNodes: *count
                updatedNodes: *count
                conditions:
                  type: array
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: *text
                      status: *text
                      reason: *text
                      message: *text
                      lastTransitionTime: {type: string, format: date-time}
