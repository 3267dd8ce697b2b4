apiVersion: v2
name: nivis
description: A server of unique IDs that cannot repeat
type: application
version: 0.1.1
appVersion: 0.1.1
kubeVersion: ">=1.25.0-0"
