package kube

import (
	"context"
	"fmt"
	"io"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/kubectl/pkg/drain"
)

// cordoned marks a node that Slipway cordoned, so that an administrator's own cordon is never lifted.
const cordoned = "slipway.io/cordoned"

// Drain cordons a node and evicts its pods, within their disruption budgets. Pods that no controller
// would make again stay, unless the node is leaving for good.
func (c *Client) Drain(ctx context.Context, name string, leaving bool) error {
	err := c.editNode(ctx, name, func(node *corev1.Node) {
		if !node.Spec.Unschedulable {
			node.Spec.Unschedulable = true
			metav1.SetMetaDataAnnotation(&node.ObjectMeta, cordoned, "true")
		}
	})
	if err != nil {
		return err
	}
	return c.retry(ctx, func(ctx context.Context) error {
		selector := drain.Helper{Ctx: ctx, Client: c.typed, Force: true, IgnoreAllDaemonSets: true, DeleteEmptyDirData: true, Out: io.Discard, ErrOut: io.Discard}
		list, errs := selector.GetPodsForDeletion(name)
		if len(errs) > 0 {
			return errs[0]
		}
		var left []string
		for _, pod := range list.Pods() {
			if !leaving && metav1.GetControllerOf(&pod) == nil {
				continue
			}
			left = append(left, fmt.Sprintf("%s/%s (%s)", pod.Namespace, pod.Name, c.evict(ctx, &pod)))
		}
		if len(left) > 0 {
			return fmt.Errorf("pods are still on %s: %s; make room for them elsewhere, or loosen their disruption budget", name, strings.Join(left, ", "))
		}
		return nil
	})
}

// evict asks for a pod to go, and says where that stands.
func (c *Client) evict(ctx context.Context, pod *corev1.Pod) string {
	if pod.DeletionTimestamp != nil {
		return "terminating"
	}
	eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}}
	err := c.typed.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).
		SubResource("eviction").MaxRetries(0).Body(eviction).Do(ctx).Error()
	switch {
	case apierrors.IsTooManyRequests(err):
		return "held by a disruption budget"
	case err != nil:
		return err.Error()
	}
	return "terminating"
}

// Uncordon lifts Drain's cordon.
func (c *Client) Uncordon(ctx context.Context, name string) error {
	return c.editNode(ctx, name, func(node *corev1.Node) {
		if node.Annotations[cordoned] != "" {
			delete(node.Annotations, cordoned)
			node.Spec.Unschedulable = false
		}
	})
}
