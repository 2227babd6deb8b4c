# Written by `make krew`. Each build has its own checksum.
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: olm
spec:
  version: v0.1.0
  shortDescription: Upgrade and diagnose Operator Lifecycle Manager
  description: Upgrades, installs, removes and diagnoses OLM, with checkpoints and rollback.
  caveats: "For completion, put its helper on your PATH:\n  ln -sf ~/.krew/store/olm/*/kubectl_complete-olm ~/.krew/bin/\n"
  platforms:
  - selector:
      matchLabels:
        os: linux
        arch: amd64
    uri: dist/kubectl-olm-linux-amd64.tar.gz
    sha256: cc2e64243577e715f1774e4c6ae5c5c99edf8b7534a6e55977beb05c7aed9c7e
    bin: kubectl-olm
