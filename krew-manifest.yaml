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
    sha256: 21f3541f891e8a58ac0fd017715bb08f41143ac53d051bfe91846cb4e7058965
    bin: kubectl-olm
