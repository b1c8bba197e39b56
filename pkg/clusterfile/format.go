package clusterfile

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"

	"slipway/pkg/kubeadm"
	"slipway/pkg/render"
	"slipway/pkg/ssh"
	"slipway/pkg/strictyaml"
)

// These types are a Clusterfile's documents as they are written.

const (
	apiVersion  = "apps.sealos.io/v1beta1"
	clusterKind = "Cluster"
	configKind  = "Config"
)

func kinds() []string {
	names := []string{clusterKind, configKind}
	for _, kind := range kubeadm.Kinds() {
		names = append(names, string(kind))
	}
	return names
}

type header struct {
	APIVersion version  `json:"apiVersion"`
	Kind       string   `json:"kind"`
	Metadata   metadata `json:"metadata"`
}

type version string

func (version) Shape() *strictyaml.Shape {
	return &strictyaml.Shape{Kind: strictyaml.Text, Check: func(text string) error {
		if text != apiVersion {
			return fmt.Errorf("%.60q is not known: use %s", text, apiVersion)
		}
		return nil
	}}
}

type metadata struct {
	Name string `json:"name,omitempty"`
}

func (metadata) Shape() *strictyaml.Shape {
	return ignoring[metadata]("creationTimestamp", "deletionTimestamp", "namespace", "labels", "annotations", "generation", "resourceVersion", "uid")
}

// ignoring is the shape of a struct, with further keys that sealos writes and that mean nothing here.
func ignoring[T any](keys ...string) *strictyaml.Shape {
	shape := strictyaml.StructShape(reflect.TypeFor[T]())
	for _, key := range keys {
		shape.Fields[key] = strictyaml.ShapeOf[strictyaml.Ignored]()
	}
	return shape
}

type clusterDocument struct {
	header
	Spec struct {
		Hosts       []hostGroup  `json:"hosts,omitempty" doc:"The machines, in groups. With none, this machine becomes a cluster of one node."`
		Image       []imageEntry `json:"image,omitempty" doc:"Cluster images, installed in this order. The first is Kubernetes."`
		Env         variables    `json:"env,omitempty" doc:"Variables for every image, as NAME=value."`
		Command     []string     `json:"command,omitempty" doc:"Shell lines that replace the first image's CMD."`
		SSH         login        `json:"ssh,omitzero" doc:"How to log in. What is not said comes from ~/.ssh/config."`
		NodeAddress words        `json:"nodeAddress,omitempty" doc:"Subnets or interfaces that choose each node's address."`
		Site        Site         `json:"site,omitzero" doc:"Time, proxy, data folder and registries."`
	} `json:"spec"`
}

func (clusterDocument) Shape() *strictyaml.Shape {
	shape := ignoring[clusterDocument]("status")
	site := shape.Fields["spec"].Fields["site"]
	noProxy := site.Fields["proxy"].Fields["noProxy"]
	noProxy.Or, noProxy.Convert = strictyaml.ShapeOf[string](), splitWords
	return shape
}

type hostGroup struct {
	IPs         wordList          `json:"ips" doc:"Addresses or names, with or without a port; ranges A-B; subnets."`
	Roles       wordList          `json:"roles" doc:"master or node, and any other words by which exec selects hosts."`
	Env         variables         `json:"env,omitempty" doc:"Variables for these hosts, over spec.env."`
	SSH         login             `json:"ssh,omitzero" doc:"What differs from spec.ssh."`
	NodeName    string            `json:"nodeName,omitempty" doc:"The Node's name, for a group of one. By default the host's name."`
	NodeAddress words             `json:"nodeAddress,omitempty" doc:"Addresses, subnets or interfaces that choose the node's address."`
	Labels      map[string]string `json:"labels,omitempty" doc:"Labels of the Nodes."`
	Taints      []kubeadm.Taint   `json:"taints,omitempty" doc:"Taints of the Nodes, as key=value:Effect."`
}

type login ssh.Login

func (login) Shape() *strictyaml.Shape { return ignoring[login]("pkName") }

// imageEntry is a reference, or an image with variables and commands of its own.
type imageEntry struct {
	Ref     string    `json:"ref"`
	Env     variables `json:"env,omitempty" doc:"Variables for this image alone, as -e gives them."`
	Command []string  `json:"command,omitempty" doc:"Shell lines that replace this image's CMD."`
}

func (imageEntry) Shape() *strictyaml.Shape {
	shape := ignoring[imageEntry]()
	shape.Or = strictyaml.ShapeOf[string]()
	shape.Convert = func(ref any) (any, error) { return map[string]any{"ref": ref}, nil }
	return shape
}

func (e imageEntry) MarshalJSON() ([]byte, error) {
	if len(e.Env) == 0 && len(e.Command) == 0 {
		return json.Marshal(e.Ref)
	}
	type plain imageEntry
	return json.Marshal(plain(e))
}

// wordList is a list that may also be written as one text with commas.
type wordList []string

func (wordList) Shape() *strictyaml.Shape {
	shape := strictyaml.ShapeOf[[]string]()
	shape.Or, shape.Convert = strictyaml.ShapeOf[string](), splitWords
	return shape
}

func splitWords(text any) (any, error) { return fields(fmt.Sprint(text)), nil }

func fields(text string) []string { return strings.Fields(strings.ReplaceAll(text, ",", " ")) }

// words is a text with commas that may also be written as a list.
type words string

func (words) Shape() *strictyaml.Shape {
	return &strictyaml.Shape{Kind: strictyaml.Text, Or: strictyaml.ShapeOf[[]string](), Convert: func(value any) (any, error) {
		var list []string
		err := strictyaml.Convert(value, &list)
		return strings.Join(list, ","), err
	}}
}

type configDocument struct {
	header
	Spec struct {
		Match    string          `json:"match,omitempty" doc:"The image to change. Empty means every image."`
		Path     string          `json:"path" doc:"The file, relative to the image's top."`
		Strategy render.Strategy `json:"strategy,omitempty" doc:"override, merge, insert or append."`
		Data     string          `json:"data,omitempty"`
	} `json:"spec"`
}

func (configDocument) Shape() *strictyaml.Shape { return ignoring[configDocument]("status") }

// Schema is a JSON Schema of a Clusterfile's documents, for editors.
func Schema() ([]byte, error) {
	shapes := []*strictyaml.Shape{clusterDocument{}.Shape(), configDocument{}.Shape()}
	for _, kind := range kubeadm.Kinds() {
		shapes = append(shapes, kind.Shape())
	}
	schema := strictyaml.Schema{
		Dialect:     "http://json-schema.org/draft-07/schema#",
		Description: "A document of a Slipway Clusterfile.",
		Required:    []string{"kind"},
		Properties:  map[string]*strictyaml.Schema{"kind": {Enum: kinds()}},
	}
	for i, kind := range kinds() {
		schema.AllOf = append(schema.AllOf, &strictyaml.Schema{
			If:   &strictyaml.Schema{Required: []string{"kind"}, Properties: map[string]*strictyaml.Schema{"kind": {Const: kind}}},
			Then: shapes[i].Schema(),
		})
	}
	text, err := json.MarshalIndent(schema, "", "  ")
	return append(text, '\n'), err
}
