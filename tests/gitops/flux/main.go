// Syncs the manifests on standard input with Flux's library, and prints each object that was out of sync.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/fluxcd/cli-utils/pkg/kstatus/polling"
	"github.com/fluxcd/pkg/ssa"
	"github.com/fluxcd/pkg/ssa/normalize"
	"github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func main() {
	objects := must(utils.ReadObjects(os.Stdin))
	must(0, normalize.UnstructuredList(objects))
	config := must(clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG")))
	config.QPS = -1
	cluster := must(client.New(config, client.Options{}))
	poller := polling.NewStatusPoller(cluster, cluster.RESTMapper(), polling.Options{})
	owner := ssa.Owner{Field: "kustomize-controller", Group: "kustomize.toolkit.fluxcd.io"}
	manager := ssa.NewResourceManager(cluster, poller, owner)
	manager.SetOwnerLabels(objects, "olm", "flux-system")
	changes := must(manager.ApplyAllStaged(context.Background(), objects, ssa.DefaultApplyOptions()))
	for _, change := range changes.Entries {
		if change.Action != ssa.UnchangedAction {
			fmt.Println(change.Subject)
		}
	}
}

func must[T any](value T, problem error) T {
	if problem != nil {
		log.Fatal(problem)
	}
	return value
}
