module flux

go 1.26.0

require (
	github.com/fluxcd/pkg/ssa v0.78.0
	sigs.k8s.io/kustomize/kustomize/v5 v5.8.2
)

tool sigs.k8s.io/kustomize/kustomize/v5
