package scan

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	// maxNodes bounds the walk of one document beyond its size, which aliases can multiply.
	maxNodes = 100_000
	maxDepth = 200
)

var (
	placeholder = regexp.MustCompile(`\{\{|\$\{`)
	// likelyImage has a path and a tag or digest, which sets it apart from a URL, a file and a host with its port.
	likelyImage = regexp.MustCompile(`^[a-z0-9][a-z0-9.-]*(:\d+)?(/[a-z0-9][\w.-]*)+(:\w[\w.-]*|(:\w[\w.-]*)?@sha256:[0-9a-f]{64})$`)
	separators  = regexp.MustCompile(`[\s=,;"'\[\]{}]+`)
)

// node is a part of a YAML document. Working on nodes keeps a tag like 1.10 as it was written,
// and accepts the repeated keys that kubectl and Helm accept.
type node struct{ *yaml.Node }

func follow(n *yaml.Node) node {
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	return node{n}
}

// get returns the value of key, or an empty node.
func (n node) get(key string) node { return n.lookup(key, new(int)) }

func (n node) lookup(key string, merges *int) node {
	found := node{&yaml.Node{}}
	for name, value := range n.fields {
		if name == key {
			found = value
		} else if name == "<<" && found.Kind == 0 {
			for _, base := range append(value.items(), value) {
				if *merges++; found.Kind == 0 && *merges < maxDepth {
					found = base.lookup(key, merges)
				}
			}
		}
	}
	return found
}

func (n node) fields(yield func(string, node) bool) {
	for i := 0; n.Kind == yaml.MappingNode && i+1 < len(n.Content); i += 2 {
		if !yield(n.Content[i].Value, follow(n.Content[i+1])) {
			return
		}
	}
}

func (n node) items() []node {
	var items []node
	for i := 0; n.Kind == yaml.SequenceNode && i < len(n.Content); i++ {
		items = append(items, follow(n.Content[i]))
	}
	return items
}

func (n node) text() string {
	if n.Kind != yaml.ScalarNode || n.Tag == "!!null" {
		return ""
	}
	return strings.TrimSpace(n.Value)
}

// documents scans a stream of Kubernetes objects. As for kubectl, a line that starts with --- always ends a document.
func (s *scanner) documents(file string, text []byte) error {
	var failures []error
	start, end, line, firstLine := 0, 0, 0, 0
	flush := func() {
		if err := s.document(file, text[start:end]); err != nil {
			failures = append(failures, fmt.Errorf("in the document at line %d: %w", firstLine+1, err))
		}
	}
	for next := range bytes.Lines(text) {
		if line++; bytes.HasPrefix(next, []byte("---")) {
			flush()
			start, firstLine = end+len("---"), line-1
		}
		end += len(next)
	}
	flush()
	return errors.Join(failures...)
}

func (s *scanner) document(file string, text []byte) error {
	var root yaml.Node
	if err := yaml.Unmarshal(text, &root); err != nil || len(root.Content) == 0 {
		return err
	}
	w := &walker{scanner: s, file: file, budget: len(text) + maxNodes}
	w.object(follow(root.Content[0]), 0)
	if w.budget < 0 {
		return fmt.Errorf("it nests deeper than %d levels, or its aliases multiply its size too far", maxDepth)
	}
	return nil
}

// walker finds the images of one document.
type walker struct {
	*scanner
	file   string
	budget int

	where  string
	custom bool
}

func (w *walker) spend(on node, depth int) bool {
	if w.budget -= 1 + len(on.Content)/4 + len(on.Value)/16; depth > maxDepth {
		w.budget = -1
	}
	return w.budget >= 0
}

func (w *walker) object(object node, depth int) {
	if !w.spend(object, depth) {
		return
	}
	kind := object.get("kind").text()
	if strings.HasSuffix(kind, "List") && object.get("items").Kind == yaml.SequenceNode {
		object = object.get("items")
	}
	for _, item := range object.items() {
		w.object(item, depth+1)
	}
	group, _, _ := strings.Cut(object.get("apiVersion").text(), "/")
	w.where = strings.TrimRight(fmt.Sprintf("%s: %s/%s", w.file, kind, object.get("metadata").get("name").text()), ": /")
	w.custom = kind == "" || strings.Contains(group, ".")
	switch {
	case object.Kind != yaml.MappingNode, kind == "CustomResourceDefinition", kind == "Secret":
	case kind == "Kustomization" && group == "kustomize.config.k8s.io":
		if len(object.get("images").items()) > 0 {
			w.warn("%s changes images, which is not followed: list the new ones in images/shim/", w.file)
		}
	case kind == "Installation" && group == "operator.tigera.io":
		w.warn("%s: the operator chooses Calico's images itself: list them in images/shim/", w.where)
	case kind == "ConfigMap" && !w.custom:
		w.configMap(object.get("data"))
	default:
		if name := impliedImage(group, kind, object.get("spec")); name != "" {
			w.image(name, w.where)
		}
		for key, value := range object.fields {
			if key != "metadata" && key != "status" {
				w.value(key, value, depth+1)
			}
		}
		w.field(object, "image")
	}
}

// configMap looks for the pod templates that provisioners keep there, and for hints.
func (w *walker) configMap(data node) {
	for key, value := range data.fields {
		if !w.spend(value, 0) {
			return
		}
		where, text := w.where+" "+key, value.text()
		if !w.embedded && strings.Contains(text, "containers:") && strings.Contains(text, "kind:") && !placeholder.MatchString(text) {
			inner := *w.scanner
			inner.embedded = true
			_ = inner.documents(where, []byte(text)) // a ConfigMap can hold any text, and the hints cover the rest
		}
		w.hint(key, text, where)
	}
}

// value finds pod specifications at any depth, which covers every kind of workload, and templates inside other objects.
func (w *walker) value(key string, value node, depth int) {
	if !w.spend(value, depth) {
		return
	}
	if slices.Contains([]string{"containers", "initContainers", "ephemeralContainers"}, key) {
		for _, container := range value.items() {
			w.image(container.get("image").text(), w.where)
		}
	}
	if key == "image" {
		w.image(value.get("reference").text(), w.where) // a volume made from an image
	}
	for _, item := range value.items() {
		w.value(key, item, depth+1)
	}
	for name, inner := range value.fields {
		w.field(value, name)
		if key == "env" && name == "value" {
			name = value.get("name").text()
		}
		w.value(name, inner, depth+1)
	}
	w.hint(key, value.text(), w.where)
}

// field takes the image that a custom resource names in parent's key, whole or in pieces.
func (w *walker) field(parent node, key string) {
	if !w.custom || key != "image" && key != "imageName" && !strings.HasSuffix(key, "Image") {
		return
	}
	name, pieces := parent.get(key).text(), parent
	if name == "" {
		pieces = parent.get(key)
		name = cmp.Or(pieces.get("repository").text(), pieces.get("name").text())
		if registry := pieces.get("registry").text(); registry != "" && name != "" {
			name = registry + "/" + name
		}
	} else if repository := parent.get("repository").text(); repository != "" && !strings.Contains(name, "/") {
		name = repository + "/" + name
	}
	tag := cmp.Or(pieces.get("tag").text(), pieces.get("imageTag").text(), pieces.get("version").text())
	if name != "" && tag != "" && !strings.ContainsAny(name[strings.LastIndex(name, "/")+1:], ":@") {
		separator := ":"
		if strings.HasPrefix(tag, "sha256:") {
			separator = "@"
		}
		name += separator + tag
	}
	// A bare word is as likely to name a virtual machine's disk.
	if _, err := fullName(name); err == nil && strings.ContainsAny(name, ":/") {
		w.image(name, w.where)
	}
}

// impliedImage is the image that an operator derives from a version alone.
func impliedImage(group, kind string, spec node) string {
	repository := map[string]string{
		"monitoring.coreos.com/Prometheus":           "quay.io/prometheus/prometheus",
		"monitoring.coreos.com/PrometheusAgent":      "quay.io/prometheus/prometheus",
		"monitoring.coreos.com/Alertmanager":         "quay.io/prometheus/alertmanager",
		"elasticsearch.k8s.elastic.co/Elasticsearch": "docker.elastic.co/elasticsearch/elasticsearch",
		"kibana.k8s.elastic.co/Kibana":               "docker.elastic.co/kibana/kibana",
	}[group+"/"+kind]
	version := spec.get("version").text()
	if repository == "" || version == "" || spec.get("image").text() != "" || spec.get("baseImage").text() != "" {
		return ""
	}
	return repository + ":" + version
}

func (s *scanner) image(name, where string) {
	// Istio's injector replaces the name "auto".
	if name == "" || name == "auto" {
		return
	}
	if _, err := note(s.images, substitute(name, func(variable string) string { return cmp.Or(s.env[variable], "$"+variable) }), where); err != nil {
		s.warn("%s: %v", where, err)
	}
}

// hint notes the words of text that look like images. After a name with "image" in it, a tag alone is enough.
func (s *scanner) hint(key, text, where string) {
	if !strings.Contains(text, ":") {
		return
	}
	for _, word := range separators.Split(text, -1) {
		if likelyImage.MatchString(word) || strings.Contains(strings.ToLower(key), "image") && likelyImage.MatchString("library/"+word) {
			_, _ = note(s.hints, word, where) // what is no image's name is no hint
		}
		if word != "" {
			key = word
		}
	}
}
