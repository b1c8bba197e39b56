# Who changed what, and who read a Secret. No content is logged, and none of the cluster's own heartbeat.
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - level: None
    users: [system:apiserver, system:kube-controller-manager, system:kube-scheduler]
  - level: None
    resources:
      - {group: "", resources: [events, nodes/status, pods/status]}
      - {group: events.k8s.io}
      - {group: coordination.k8s.io}
  - level: Metadata
    resources:
      - {group: "", resources: [secrets, pods/exec, pods/attach, pods/portforward, nodes/proxy]}
  - level: Metadata
    verbs: [create, update, patch, delete, deletecollection]
