package act

import (
	"context"

	"slipway/pkg/fleet"
	"slipway/pkg/kube"
	"slipway/pkg/node"
	"slipway/pkg/plan"
	"slipway/pkg/state"
)

func changeNode(ctx context.Context, api *kube.Client, a plan.ChangeNode) error {
	switch a.Change {
	case plan.Drain, plan.Evacuate:
		return api.Drain(ctx, a.Name, a.Change == plan.Evacuate)
	case plan.Uncordon:
		return api.Uncordon(ctx, a.Name)
	case plan.Silence:
		return api.MarkSilent(ctx, a.Name)
	case plan.AwaitReport, plan.AwaitReady:
		return api.AwaitNode(ctx, a.Name, a.Change == plan.AwaitReady)
	default:
		return api.DeleteNode(ctx, a.Name)
	}
}

func (d doing) markNode(ctx context.Context, api *kube.Client, a plan.MarkNode) error {
	if a.Socket {
		runtime, err := d.host.Runtime(ctx)
		if err != nil {
			return err
		}
		a.Wanted.Annotations = map[string]string{"kubeadm.alpha.kubernetes.io/cri-socket": runtime.Socket}
	}
	return api.MarkNode(ctx, a.Name, a.Old, a.Wanted)
}

func (d doing) verify(ctx context.Context, api *kube.Client, a plan.Verify) error {
	networked, err := api.HasPodNetwork(ctx)
	if err != nil {
		return err
	}
	if !networked && !d.hasNetworkConfig(ctx) {
		d.Reporter.Note("no image brings a pod network, so nodes stay NotReady until you run one, such as slipway/kube-router:v2.1.0")
		return nil
	}
	// A host that failed to join has been reported already, and is not waited for.
	workloads, names := a.Workloads, []string(nil)
	nodes, err := api.Nodes(ctx)
	if err != nil {
		return err
	}
	var off int32
	for name, node := range nodes {
		if _, failed := d.failed.Load(a.Nodes[name]); a.Nodes[name] != "" && !failed {
			names = append(names, name)
		} else if !node.Ready {
			off++
		}
	}
	d.Keeper.Read(func(s *state.State) {
		for _, repository := range a.Repositories {
			if image := s.Image(repository); image != nil {
				workloads = append(workloads, image.Select(func(o state.Object) bool { return o.IsWorkload() })...)
			}
		}
	})
	// Workloads come first: nodes are not Ready because the pod network's are not, which says more.
	if err := api.AwaitWorkloads(ctx, workloads, off); err != nil {
		return err
	}
	if err := fleet.Each(names, func(name string) error { return api.AwaitNode(ctx, name, true) }); err != nil {
		return err
	}
	// A DaemonSet wants a pod on a node only once that is Ready.
	return api.AwaitWorkloads(ctx, workloads, off)
}

// hasNetworkConfig finds a pod network that a patch has put on the hosts, with no pods of its own.
func (d doing) hasNetworkConfig(ctx context.Context) bool {
	found, err := d.Fleet.Client(d.Masters[0].Host).Output(ctx, node.Command{Argv: []string{"find", "/etc/cni/net.d", "-name", "*.conf*"}})
	return err == nil && len(found) > 0
}
