package kube

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"slipway/pkg/kubeadm"
)

// Node is what Slipway needs to know of a Node object.
type Node struct {
	Ready   bool   `json:"ready"`
	Reason  string `json:"reason,omitempty"`
	Version string `json:"version"`
	// Drained says that Slipway has cordoned it.
	Drained bool  `json:"drained,omitempty"`
	Marks   Marks `json:"-"`
}

// Marks are labels, annotations and taints of a node.
type Marks struct {
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
	Taints      []kubeadm.Taint   `json:"taints,omitempty"`
}

// Include reports whether m has every label and taint of other.
func (m Marks) Include(other Marks) bool {
	for key, value := range other.Labels {
		if have, ok := m.Labels[key]; !ok || have != value {
			return false
		}
	}
	return !slices.ContainsFunc(other.Taints, func(t kubeadm.Taint) bool { return !slices.Contains(m.Taints, t) })
}

func describeNode(object *corev1.Node) Node {
	node := Node{Version: object.Status.NodeInfo.KubeletVersion, Drained: object.Annotations[cordoned] != "", Marks: Marks{Labels: object.Labels}}
	for _, taint := range object.Spec.Taints {
		node.Marks.Taints = append(node.Marks.Taints, kubeadm.Taint{Key: taint.Key, Value: taint.Value, Effect: string(taint.Effect)})
	}
	for _, condition := range object.Status.Conditions {
		if condition.Type != corev1.NodeReady {
			continue
		}
		if node.Ready = condition.Status == corev1.ConditionTrue; !node.Ready {
			node.Reason = condition.Message
		}
	}
	return node
}

// Nodes lists the nodes by name.
func (c *Client) Nodes(ctx context.Context) (map[string]Node, error) {
	list, err := c.typed.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	nodes := make(map[string]Node, len(list.Items))
	for i := range list.Items {
		nodes[list.Items[i].Name] = describeNode(&list.Items[i])
	}
	return nodes, nil
}

// MarkNode waits for a node to exist, takes the marks of old off it and puts those of wanted on.
func (c *Client) MarkNode(ctx context.Context, name string, old, wanted Marks) error {
	return c.editNode(ctx, name, func(node *corev1.Node) {
		maps.DeleteFunc(node.Labels, func(key, _ string) bool { _, ours := old.Labels[key]; return ours })
		for key, value := range wanted.Labels {
			metav1.SetMetaDataLabel(&node.ObjectMeta, key, value)
		}
		for key, value := range wanted.Annotations {
			metav1.SetMetaDataAnnotation(&node.ObjectMeta, key, value)
		}
		for _, taint := range slices.Concat(old.Taints, wanted.Taints) {
			node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool {
				return t.Key == taint.Key && string(t.Effect) == taint.Effect
			})
		}
		for _, taint := range wanted.Taints {
			node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: taint.Key, Value: taint.Value, Effect: corev1.TaintEffect(taint.Effect)})
		}
	})
}

func (c *Client) editNode(ctx context.Context, name string, edit func(*corev1.Node)) error {
	return c.retry(ctx, func(ctx context.Context) error {
		node, err := c.typed.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return fmt.Errorf("the kubelet has not registered (see journalctl -u kubelet on the host): %w", err)
		}
		edited := node.DeepCopy()
		if edit(edited); equality.Semantic.DeepEqual(node, edited) {
			return nil
		}
		_, err = c.typed.CoreV1().Nodes().Update(ctx, edited, metav1.UpdateOptions{FieldManager: manager})
		return err
	})
}

// MarkSilent says of a node whose kubelet was stopped that it is not Ready, without waiting for the
// controllers to notice. kubeadm then lets the host join under that name, and AwaitNode sees it return.
func (c *Client) MarkSilent(ctx context.Context, name string) error {
	const patch = `{"status":{"conditions":[{"type":"Ready","status":"Unknown","reason":"KubeletStopped","message":"Slipway stopped the kubelet."}]}}`
	return c.retry(ctx, func(ctx context.Context) error {
		_, err := c.typed.CoreV1().Nodes().Patch(ctx, name, types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{}, "status")
		return ignoreNotFound(err)
	})
}

// AwaitNode waits until a node's kubelet reports, and the node is Ready if ready is set.
func (c *Client) AwaitNode(ctx context.Context, name string, ready bool) error {
	return c.retry(ctx, func(ctx context.Context) error {
		object, err := c.typed.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		silent := slices.ContainsFunc(object.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status == corev1.ConditionUnknown
		})
		if node := describeNode(object); silent || ready && !node.Ready {
			return fmt.Errorf("node %s is not Ready (see journalctl -u kubelet on the host): %s", name, node.Reason)
		}
		return nil
	})
}

// DeleteNode removes a Node object.
func (c *Client) DeleteNode(ctx context.Context, name string) error {
	return c.retry(ctx, func(ctx context.Context) error {
		return ignoreNotFound(c.typed.CoreV1().Nodes().Delete(ctx, name, metav1.DeleteOptions{}))
	})
}

// KeepNodes removes every Node object that is not of one of the machines, whatever its name.
func (c *Client) KeepNodes(ctx context.Context, machineIDs []string) error {
	return c.retry(ctx, func(ctx context.Context) error {
		list, err := c.typed.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		for _, node := range list.Items {
			if !slices.Contains(machineIDs, node.Status.NodeInfo.MachineID) {
				// A new machine of that name may be taking it over.
				unchanged := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: &node.ResourceVersion}}
				err = errors.Join(err, ignoreNotFound(c.typed.CoreV1().Nodes().Delete(ctx, node.Name, unchanged)))
			}
		}
		return err
	})
}
