apiVersion: noderecovery.dev/v1alpha1
kind: NodeRecoveryPolicy
metadata:
  name: risky
spec:
  fencing:
    methods:
      - redfish: {url: "http://{node}-bmc.example.com/redfish/v1/Systems/1", secretName: bmc}
