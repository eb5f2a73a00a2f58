apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: podgroups.scheduling.volcano.sh
spec:
  group: scheduling.volcano.sh
  scope: Namespaced
  names: {kind: PodGroup, plural: podgroups, singular: podgroup, shortNames: [pg, podgroup-v1beta1]}
  versions:
    # No status subresource: Volcano's clients write the status with the whole object.
    - name: v1beta1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Status, type: string, jsonPath: .status.phase}
        - {name: MinMember, type: integer, jsonPath: .spec.minMember}
        - {name: Running, type: integer, jsonPath: .status.running}
        - {name: Queue, type: string, jsonPath: .spec.queue}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: >-
            A job: pods that share a queue and start together or not at all. A pod of the same
            namespace joins by giving this object's name in its annotation
            scheduling.k8s.io/group-name.
          type: object
          properties:
            spec:
              description: What the job needs in order to start.
              type: object
              properties:
                minMember:
                  description: No member is bound until this many have a place.
                  type: integer
                  format: int32
                  minimum: 0
                minTaskMember:
                  description: The same for each role, which pods name in volcano.sh/task-spec.
                  type: object
                  additionalProperties: {type: integer, format: int32}
                minResources:
                  description: The job stays Pending until its queue can set this much aside.
                  type: object
                  additionalProperties:
                    x-kubernetes-int-or-string: true
                    anyOf: [{type: integer}, {type: string}]
                    pattern: '^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$'
                queue:
                  description: The Queue that pays for the job. Empty means the default queue.
                  type: string
                priorityClassName:
                  description: The PriorityClass that ranks the job within its queue.
                  type: string
                networkTopology:
                  description: Keeps the members close to each other.
                  type: object
                  properties:
                    mode:
                      description: Whether closeness is a rule (hard) or a wish (soft).
                      type: string
                      enum: [hard, soft]
                      default: hard
                    highestTierAllowed:
                      description: The members fit inside one HyperNode of at most this tier.
                      type: integer
                      minimum: 0
                    highestTierName:
                      description: The same limit, given by the tier's name.
                      type: string
                subGroupPolicy:
                  description: Gangs within the gang. A pod is in the first policy that covers it.
                  type: array
                  items:
                    type: object
                    required: [name]
                    properties:
                      name:
                        description: Tells the policy from the others.
                        type: string
                      labelSelector:
                        description: The pods that it covers. If absent, all.
                        type: object
                        properties:
                          matchLabels:
                            description: Labels that they have.
                            type: object
                            additionalProperties: {type: string}
                          matchExpressions:
                            description: Requirements that their labels meet.
                            type: array
                            items:
                              type: object
                              required: [key, operator]
                              properties:
                                key: {description: The label., type: string}
                                operator: {description: "In, NotIn, Exists or DoesNotExist.", type: string}
                                values: {description: For In and NotIn., type: array, items: {type: string}}
                      matchLabelKeys:
                        description: Pods that have the same values of these labels are one subgroup.
                        type: array
                        items: {type: string}
                      subGroupSize:
                        description: How many pods of a subgroup must start together.
                        type: integer
                        format: int32
                        minimum: 1
                        default: 1
                      minSubGroups:
                        description: How many whole subgroups the gang needs.
                        type: integer
                        format: int32
                        minimum: 0
                        default: 0
                      networkTopology:
                        description: Keeps the pods of each subgroup close to each other.
                        type: object
                        properties:
                          mode:
                            description: Whether closeness is a rule (hard) or a wish (soft).
                            type: string
                            enum: [hard, soft]
                            default: hard
                          highestTierAllowed:
                            description: A subgroup fits inside one HyperNode of at most this tier.
                            type: integer
                            minimum: 0
                          highestTierName:
                            description: The same limit, given by the tier's name.
                            type: string
            status:
              description: Written by the scheduler.
              type: object
              properties:
                phase:
                  description: Pending, Inqueue, Running, Unknown or Completed.
                  type: string
                running:
                  description: Members in the pod phase Running.
                  type: integer
                  format: int32
                succeeded:
                  description: Members in the pod phase Succeeded.
                  type: integer
                  format: int32
                failed:
                  description: Members in the pod phase Failed.
                  type: integer
                  format: int32
                conditions:
                  description: Whether the job could be placed, and if not, why.
                  type: array
                  items:
                    type: object
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      transitionID: {type: string}
                      lastTransitionTime: {type: string, format: date-time}
