package kube

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
)

// parallelRequests bounds the load that one question puts on the API.
const parallelRequests = 16

// Object names an object in the cluster.
type Object struct {
	Group     string `json:"group,omitempty"`
	Version   string `json:"version"`
	Resource  string `json:"resource"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// Kind is the resource with its group, such as deployments.apps.
func (o Object) Kind() string { return o.resource().GroupResource().String() }

// String identifies the object, whichever API version it was written in.
func (o Object) String() string { return o.Kind() + " " + path.Join(o.Namespace, o.Name) }

func (o Object) resource() schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: o.Group, Version: o.Version, Resource: o.Resource}
}

// Passing tells an object that may end by itself, so that its absence means nothing.
func (o Object) Passing() bool {
	return slices.Contains([]string{
		"pods", "events", "events.events.k8s.io", "jobs.batch", "leases.coordination.k8s.io",
		"certificatesigningrequests.certificates.k8s.io",
	}, o.Kind())
}

// HoldsData tells an object whose removal would take users' data with it.
func (o Object) HoldsData() bool {
	return slices.Contains([]string{
		"persistentvolumeclaims", "persistentvolumes", "namespaces", "customresourcedefinitions.apiextensions.k8s.io",
	}, o.Kind())
}

// Missing returns those of the objects that do not exist.
func (c *Client) Missing(ctx context.Context, objects []Object) ([]Object, error) {
	absent := make([]bool, len(objects))
	var requests errgroup.Group
	requests.SetLimit(parallelRequests)
	for i, object := range objects {
		requests.Go(func() error {
			_, err := c.metadata.Resource(object.resource()).Namespace(object.Namespace).Get(ctx, object.Name, metav1.GetOptions{})
			absent[i] = apierrors.IsNotFound(err)
			return ignoreNotFound(err)
		})
	}
	err := requests.Wait()
	var missing []Object
	for i, object := range objects {
		if absent[i] {
			missing = append(missing, object)
		}
	}
	return missing, err
}

// Delete removes objects, the last first, and waits for each custom resource to go while the
// operator that finalises it still runs.
func (c *Client) Delete(ctx context.Context, objects []Object) error {
	background := metav1.DeletePropagationBackground
	for _, object := range slices.Backward(objects) {
		err := c.retry(ctx, func(ctx context.Context) error {
			client := c.metadata.Resource(object.resource()).Namespace(object.Namespace)
			if err := client.Delete(ctx, object.Name, metav1.DeleteOptions{PropagationPolicy: &background}); err != nil || !object.custom() {
				return ignoreNotFound(err)
			}
			if _, err := client.Get(ctx, object.Name, metav1.GetOptions{}); err != nil {
				return ignoreNotFound(err)
			}
			return fmt.Errorf("%s is held by a finalizer", object)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (o Object) custom() bool {
	return strings.Contains(o.Group, ".") && !strings.HasSuffix(o.Group, ".k8s.io")
}

// Empty reports whether a namespace holds nothing but what Kubernetes puts there, and what is on its way out.
func (c *Client) Empty(ctx context.Context, namespace string) (bool, error) {
	lists, err := c.typed.Discovery().ServerPreferredNamespacedResources()
	if err != nil {
		// What cannot be listed may hold anything.
		return false, nil //nolint:nilerr // keeping the namespace is the safe answer
	}
	resources, err := discovery.GroupVersionResources(discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list", "delete"}}, lists))
	if err != nil {
		return false, err
	}
	for resource := range resources {
		if slices.Contains([]string{"events", "endpoints", "leases"}, resource.Resource) {
			continue
		}
		list, err := c.metadata.Resource(resource).Namespace(namespace).List(ctx, metav1.ListOptions{})
		if err != nil {
			return false, err
		}
		for _, item := range list.Items {
			given := resource.Resource == "serviceaccounts" && item.Name == "default" || resource.Resource == "configmaps" && item.Name == "kube-root-ca.crt"
			derived := len(item.OwnerReferences) > 0 && resource.Resource != "persistentvolumeclaims"
			if !given && !derived && item.DeletionTimestamp == nil {
				return false, nil
			}
		}
	}
	return true, nil
}
