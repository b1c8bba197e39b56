package kubeadm

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"slipway/pkg/strictyaml"
)

// Shape also takes kubectl's spelling, key=value:Effect.
func (Taint) Shape() *strictyaml.Shape {
	shape := strictyaml.StructShape(reflect.TypeFor[Taint]())
	shape.Fields["timeAdded"] = strictyaml.ShapeOf[strictyaml.Ignored]()
	shape.Or = strictyaml.ShapeOf[string]()
	shape.Convert = func(text any) (any, error) {
		pair, effect, _ := strings.Cut(fmt.Sprint(text), ":")
		key, value, _ := strings.Cut(pair, "=")
		return Taint{Key: key, Value: value, Effect: effect}, nil
	}
	return shape
}

// Validate checks the taint as the API server would.
func (t Taint) Validate() error {
	if effects := []string{"NoSchedule", "PreferNoSchedule", "NoExecute"}; !slices.Contains(effects, t.Effect) {
		return fmt.Errorf("the taint %.80s has the effect %.40q; %s", t.Key, t.Effect, strictyaml.Suggest(t.Effect, effects))
	}
	return CheckLabel(t.Key, t.Value)
}

// CheckLabel checks the key and value of a label or a taint.
func CheckLabel(key, value string) error {
	const rule = "use at most 63 letters, digits, dashes, dots and underscores"
	if len(validation.IsQualifiedName(key)) > 0 {
		return fmt.Errorf("%.80q is not a valid key: %s, after an optional prefix such as example.com/", key, rule)
	}
	if len(validation.IsValidLabelValue(value)) > 0 {
		return fmt.Errorf("%.80q is not a valid value of %s: %s", value, key, rule)
	}
	return nil
}

// namedTaints returns a document's taints, and whether it says anything of them.
func namedTaints(document Object) ([]Taint, bool) {
	var taints []Taint
	for _, t := range objects(document, taintsKey) {
		taints = append(taints, Taint{Key: get[string](t, "key"), Value: get[string](t, "value"), Effect: get[string](t, "effect")})
	}
	return taints, has(document, taintsKey)
}

// MasterTaints are those of every master: the InitConfiguration's, or else kubeadm's usual ones,
// or none in a cluster of one host.
func (c *Config) MasterTaints() []Taint {
	taints, named := namedTaints(c.documents.Init)
	if named || c.singleNode {
		return taints
	}
	if !c.since(25) {
		taints = append(taints, Taint{Key: "node-role.kubernetes.io/master", Effect: "NoSchedule"})
	}
	if c.since(24) {
		taints = append(taints, Taint{Key: "node-role.kubernetes.io/control-plane", Effect: "NoSchedule"})
	}
	return taints
}

// WorkerTaints are those of every worker: the JoinConfiguration's.
func (c *Config) WorkerTaints() []Taint {
	taints, _ := namedTaints(c.documents.Join)
	return taints
}

// taintList joins a role's taints and a node's, which win. It is never nil, which kubeadm would take for "the usual ones".
func taintList(ofRole, ofNode []Taint) []any {
	list, seen := []any{}, map[Taint]bool{}
	for _, t := range slices.Concat(ofNode, ofRole) {
		if identity := (Taint{Key: t.Key, Effect: t.Effect}); !seen[identity] {
			seen[identity] = true
			entry := Object{"key": t.Key, "effect": t.Effect}
			if t.Value != "" {
				entry["value"] = t.Value
			}
			list = append(list, entry)
		}
	}
	return list
}
