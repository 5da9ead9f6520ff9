apiVersion: v2
name: node-recovery
description: Brings StatefulSet pods and their volumes back after a node dies
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.29.0-0"
keywords: [operator, statefulset, failover, non-graceful-shutdown]
