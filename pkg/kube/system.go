package kube

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"
)

const system = metav1.NamespaceSystem

// CreateToken lets hosts join with a bootstrap token, for as long as life.
func (c *Client) CreateToken(ctx context.Context, token string, life time.Duration) error {
	id, secret, _ := strings.Cut(token, ".")
	object := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: tokenName(token)},
		Type:       corev1.SecretTypeBootstrapToken,
		StringData: map[string]string{
			"token-id": id, "token-secret": secret,
			"expiration":                     time.Now().Add(life).UTC().Format(time.RFC3339),
			"usage-bootstrap-authentication": "true",
			"auth-extra-groups":              "system:bootstrappers:kubeadm:default-node-token",
		},
	}
	return c.retry(ctx, func(ctx context.Context) error {
		_, err := c.typed.CoreV1().Secrets(system).Create(ctx, object, metav1.CreateOptions{})
		return ignoreExists(err)
	})
}

// DeleteToken ends a bootstrap token's life.
func (c *Client) DeleteToken(ctx context.Context, token string) error {
	return c.retry(ctx, func(ctx context.Context) error {
		return ignoreNotFound(c.typed.CoreV1().Secrets(system).Delete(ctx, tokenName(token), metav1.DeleteOptions{}))
	})
}

func tokenName(token string) string {
	id, _, _ := strings.Cut(token, ".")
	return "bootstrap-token-" + id
}

// TuneDNS spreads CoreDNS over nodes, so that losing one does not silence it, and has it serve as
// soon as it is ready. A replica that stops answering is still given 30 seconds, as in kubeadm.
// An image, if given, replaces its own.
func (c *Client) TuneDNS(ctx context.Context, image string) error {
	if image != "" {
		image = fmt.Sprintf(`"image":%q,`, image)
	}
	patch := `{"spec":{"template":{"spec":{
		"topologySpreadConstraints":[{"maxSkew":1,"topologyKey":"kubernetes.io/hostname","whenUnsatisfiable":"DoNotSchedule",
			"labelSelector":{"matchLabels":{"k8s-app":"kube-dns"}}}],
		"containers":[{"name":"coredns",` + image + `"readinessProbe":{"periodSeconds":1,"failureThreshold":30}}]}}}}`
	return c.retry(ctx, func(ctx context.Context) error {
		_, err := c.typed.AppsV1().Deployments(system).Patch(ctx, "coredns", types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{FieldManager: manager})
		return err
	})
}

// RestartProxy replaces kube-proxy's pods one by one, once for each revision of its settings.
func (c *Client) RestartProxy(ctx context.Context, revision string) error {
	return c.retry(ctx, func(ctx context.Context) error { return c.restart(ctx, system, Proxy().Name, revision) })
}

func (c *Client) restart(ctx context.Context, namespace, daemonSet, revision string) error {
	patch := fmt.Appendf(nil, `{"spec":{"template":{"metadata":{"annotations":{"slipway.io/revision":%q}}}}}`, revision)
	_, err := c.typed.AppsV1().DaemonSets(namespace).Patch(ctx, daemonSet, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: manager})
	return err
}

// RestartDaemons waits until each named node reports its address, and then replaces, one by one,
// the pods of every DaemonSet on the hosts' network.
func (c *Client) RestartDaemons(ctx context.Context, addresses map[string]netip.Addr) error {
	revision := time.Now().UTC().Format(time.RFC3339)
	return c.retry(ctx, func(ctx context.Context) error {
		nodes, err1 := c.typed.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
		daemons, err2 := c.typed.AppsV1().DaemonSets("").List(ctx, metav1.ListOptions{})
		err := errors.Join(err1, err2)
		if err != nil {
			return err
		}
		for _, node := range nodes.Items {
			address, named := addresses[node.Name]
			if named && !slices.Contains(node.Status.Addresses, corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: address.String()}) {
				return fmt.Errorf("node %s does not report the address %s", node.Name, address)
			}
		}
		for _, daemon := range daemons.Items {
			if daemon.Spec.Template.Spec.HostNetwork {
				err = errors.Join(err, c.restart(ctx, daemon.Namespace, daemon.Name, revision))
			}
		}
		return err
	})
}

// SystemConfig returns the data of a ConfigMap in kube-system, or nothing if there is none.
func (c *Client) SystemConfig(ctx context.Context, name string) (map[string]string, error) {
	object, err := c.typed.CoreV1().ConfigMaps(system).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, ignoreNotFound(err)
	}
	return object.Data, nil
}

// AwaitStaticPod waits until the node runs the pod of exactly this manifest, and it is ready.
func (c *Client) AwaitStaticPod(ctx context.Context, node string, manifest []byte) error {
	var wanted corev1.Pod
	if err := yaml.Unmarshal(manifest, &wanted); err != nil {
		return err
	}
	return c.retry(ctx, func(ctx context.Context) error {
		pod, err := c.typed.CoreV1().Pods(system).Get(ctx, wanted.Name+"-"+node, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if !slices.EqualFunc(pod.Spec.Containers, wanted.Spec.Containers, sameProgram) {
			return fmt.Errorf("the kubelet still reports the old %s", pod.Name)
		}
		if !podReady(pod) {
			return fmt.Errorf("%s is not ready: %s", pod.Name, podTrouble(pod))
		}
		return nil
	})
}

func sameProgram(a, b corev1.Container) bool {
	return a.Image == b.Image && slices.Equal(a.Command, b.Command) && len(a.VolumeMounts) == len(b.VolumeMounts) && len(a.Env) == len(b.Env)
}

// AdminGroup is the group of administrators: kubeadm's, whose rights can be withdrawn, where the cluster has it.
func (c *Client) AdminGroup(ctx context.Context) string {
	const group = "kubeadm:cluster-admins"
	if _, err := c.typed.RbacV1().ClusterRoleBindings().Get(ctx, group, metav1.GetOptions{}); err != nil {
		return "system:masters"
	}
	return group
}
