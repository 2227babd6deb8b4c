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
    sha256: d9585825d8310d953ba04b7956d829205bad53f06c16c816575fb48934f9d5be
    bin: kubectl-olm
