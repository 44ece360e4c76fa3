apiVersion: v2
name: agent
version: 102.0.0
