apiVersion: v2
name: shapewatch
description: Notices when an AI agent's tool quietly changes its responses
type: application
version: 0.1.0
appVersion: 0.1.0
