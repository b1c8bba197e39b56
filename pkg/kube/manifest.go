package kube

import (
	"cmp"
	"errors"
	"io"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// Declared is an object of a manifest.
type Declared struct {
	Object
	content *unstructured.Unstructured
}

// Kept tells an object that its chart wants to outlive its release.
func (d Declared) Kept() bool { return d.content.GetAnnotations()["helm.sh/resource-policy"] == "keep" }

// Declare lists the objects of a manifest whose kinds the cluster knows. Those that name no
// namespace, and need one, are in the given one.
func (c *Client) Declare(manifest, namespace string) ([]Declared, error) {
	var declared []Declared
	add := func(item runtime.Object) error {
		content, _ := item.(*unstructured.Unstructured)
		kind := content.GroupVersionKind()
		if kind.Kind == "" || content.GetName() == "" {
			return nil
		}
		mapping, err := c.kinds.RESTMapping(kind.GroupKind(), kind.Version)
		if meta.IsNoMatchError(err) {
			return nil
		} else if err != nil {
			return err
		}
		object := Object{Group: kind.Group, Version: kind.Version, Resource: mapping.Resource.Resource, Name: content.GetName()}
		if mapping.Scope.Name() == meta.RESTScopeNameNamespace {
			object.Namespace = cmp.Or(content.GetNamespace(), namespace)
		}
		declared = append(declared, Declared{object, content})
		return nil
	}
	for decoder := yaml.NewYAMLOrJSONDecoder(strings.NewReader(manifest), 4096); ; {
		content := &unstructured.Unstructured{}
		err := decoder.Decode(&content.Object)
		switch {
		case errors.Is(err, io.EOF):
			return declared, nil
		case err != nil:
		case content.IsList():
			err = content.EachListItem(add)
		default:
			err = add(content)
		}
		if err != nil {
			return nil, err
		}
	}
}

// Rediscover makes Declare learn of the kinds that have been added since it last asked.
func (c *Client) Rediscover() { c.kinds.Reset() }
