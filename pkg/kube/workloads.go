package kube

import (
	"context"
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"slipway/pkg/await"
)

// DNS is the workload that kubeadm installs to answer for the cluster's names.
func DNS() Object { return Object{"apps", "v1", "deployments", system, "coredns"} }

// Proxy is the workload that kubeadm installs to route Services.
func Proxy() Object { return Object{"apps", "v1", "daemonsets", system, "kube-proxy"} }

// IsWorkload tells an object that keeps pods running.
func (o Object) IsWorkload() bool {
	return slices.Contains([]string{"deployments.apps", "daemonsets.apps", "statefulsets.apps"}, o.Kind())
}

// Workload is how far a workload is from what it wants.
type Workload struct {
	Object
	Wanted    int32 `json:"wanted"`
	Available int32 `json:"available"`
	// Trouble is empty for a workload that is available.
	Trouble string `json:"trouble,omitempty"`

	selector *metav1.LabelSelector
}

// Workload looks at one workload. Off is how many nodes are known to be switched off: a DaemonSet
// may lack that many pods.
func (c *Client) Workload(ctx context.Context, object Object, off int32) (Workload, error) {
	w := Workload{Object: object}
	var updated, lacking int32
	var observed bool
	var err error
	switch apps := c.typed.AppsV1(); object.Resource {
	case "deployments":
		var d *appsv1.Deployment
		if d, err = apps.Deployments(object.Namespace).Get(ctx, object.Name, metav1.GetOptions{}); err == nil {
			// Pods of an older revision are available too, but prove nothing.
			old := d.Status.Replicas - d.Status.UpdatedReplicas
			w.Wanted, w.Available, w.selector = ptr.Deref(d.Spec.Replicas, 1), max(d.Status.AvailableReplicas-old, 0), d.Spec.Selector
			updated, observed = d.Status.UpdatedReplicas, d.Status.ObservedGeneration >= d.Generation
		}
	case "daemonsets":
		var d *appsv1.DaemonSet
		if d, err = apps.DaemonSets(object.Namespace).Get(ctx, object.Name, metav1.GetOptions{}); err == nil {
			w.Wanted, w.Available, w.selector = d.Status.DesiredNumberScheduled, d.Status.NumberAvailable, d.Spec.Selector
			updated, observed, lacking = d.Status.UpdatedNumberScheduled, d.Status.ObservedGeneration >= d.Generation, off
			if d.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType || off > 0 {
				updated = w.Wanted
			}
		}
	default:
		var s *appsv1.StatefulSet
		if s, err = apps.StatefulSets(object.Namespace).Get(ctx, object.Name, metav1.GetOptions{}); err == nil {
			w.Wanted, w.Available, w.selector = ptr.Deref(s.Spec.Replicas, 1), s.Status.ReadyReplicas, s.Spec.Selector
			updated, observed = s.Status.UpdatedReplicas, s.Status.ObservedGeneration >= s.Generation
			if strategy := s.Spec.UpdateStrategy; strategy.Type == appsv1.OnDeleteStatefulSetStrategyType {
				updated = w.Wanted
			} else if strategy.RollingUpdate != nil {
				updated += ptr.Deref(strategy.RollingUpdate.Partition, 0)
			}
		}
	}
	switch {
	case apierrors.IsNotFound(err):
		w.Trouble = "is missing"
	case err != nil:
		return w, err
	case !observed:
		w.Trouble = "has not been seen by its controller"
	case w.Available < w.Wanted-lacking:
		w.Trouble = fmt.Sprintf("has %d of %d pods available", w.Available, w.Wanted)
	case updated < w.Wanted:
		w.Trouble = fmt.Sprintf("has %d of %d pods updated", updated, w.Wanted)
	}
	return w, nil
}

// AwaitWorkloads waits until each workload is available. Its error names those that are not, with their pods' events.
func (c *Client) AwaitWorkloads(ctx context.Context, objects []Object, off int32) error {
	var troubled []Workload
	err := c.retry(ctx, func(ctx context.Context) error {
		var still []Workload
		for _, object := range objects {
			w, err := c.Workload(ctx, object, off)
			if err != nil {
				return err
			}
			if w.Trouble != "" {
				still = append(still, w)
			}
		}
		if troubled, objects = still, nil; len(still) == 0 {
			return nil
		}
		for _, w := range still {
			if objects = append(objects, w.Object); !w.Exists() {
				return await.Final(errors.New("not everything that was installed exists"))
			}
		}
		return errors.New("not every workload is available")
	})
	if err == nil || ctx.Err() != nil {
		return err
	}
	for _, w := range troubled {
		err = fmt.Errorf("%w\n%s %s%s", err, w.Object, w.Trouble, c.explain(ctx, w))
	}
	return err
}

// HasPodNetwork reports whether a pod network runs or is on its way. One that is not yet up has
// pods on the hosts' own network, since no other can start.
func (c *Client) HasPodNetwork(ctx context.Context) (found bool, err error) {
	err = c.retry(ctx, func(ctx context.Context) error {
		nodes, err1 := c.Nodes(ctx)
		for _, node := range nodes {
			if node.Ready {
				found = true
				return nil
			}
		}
		daemons, err2 := c.typed.AppsV1().DaemonSets("").List(ctx, metav1.ListOptions{})
		deployments, err3 := c.typed.AppsV1().Deployments("").List(ctx, metav1.ListOptions{})
		if err := errors.Join(err1, err2, err3); err != nil {
			return err
		}
		found = slices.ContainsFunc(daemons.Items, func(d appsv1.DaemonSet) bool {
			return d.Spec.Template.Spec.HostNetwork && d.Name != Proxy().Name
		}) || slices.ContainsFunc(deployments.Items, func(d appsv1.Deployment) bool { return d.Spec.Template.Spec.HostNetwork })
		return nil
	})
	return found, err
}

// Exists is false for a workload that is missing.
func (w Workload) Exists() bool { return w.selector != nil }
