package clusterfile

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"slipway/pkg/kubeadm"
	"slipway/pkg/render"
	"slipway/pkg/strictyaml"
)

// Options name a Clusterfile and what goes with it. One of the files may be "-", for Stdin.
type Options struct {
	File string
	// Values (files or HTTP URLs) and then Set make the template's .Values, by Helm's rules.
	Values, Set []string
	// ConfigFiles hold further documents, which are not templates.
	ConfigFiles []string
	// Env is given to every image of the file, as -e is.
	Env map[string]string
	// TFJSON is the output of terraform output -json. Its hosts follow the file's.
	TFJSON string
	Stdin  io.Reader
	// Warn, if set, hears of what is accepted but has no effect.
	Warn func(string)
}

// Load reads and validates a Clusterfile. Mistakes in it come back all at once, as strictyaml.Problems.
func Load(ctx context.Context, o Options) (*Cluster, error) {
	l := newLoader(&Cluster{}, o)
	source, err := l.open(o.File)
	if err != nil {
		return nil, err
	}
	values, err := l.values(ctx)
	if err != nil {
		return nil, err
	}
	if source, err = execute(source, values); err != nil {
		return nil, err
	}
	if err := l.readSource(source); err != nil {
		return nil, err
	}
	if l.places.cluster == nil {
		return nil, append(l.problems, strictyaml.Problem{File: source.Name, Message: "there is no document of `kind: Cluster`: `slipway init clusterfile` writes one to start from"}).Err()
	}
	if err := l.readExtras(); err != nil {
		return nil, err
	}
	for i := range l.cluster.Images {
		l.cluster.Images[i].Env = overlay(l.cluster.Images[i].Env, o.Env)
	}
	// A key that was refused would only be reported again as missing.
	complete := len(l.problems) == 0
	if complete && len(l.cluster.Images) == 0 {
		l.refuse(place{l.places.cluster, "spec.image"}, "no image is listed: name a Kubernetes image, and after it a pod network and applications")
	}
	if err := append(l.problems, validate(l.cluster, l.places, complete)...).Err(); err != nil {
		return nil, err
	}
	return l.cluster, nil
}

// Extend adds the ConfigFiles and the TFJSON hosts of o to a spec that comes from flags or from
// the cluster. A document replaces an earlier one of its kind or, for a Config, of its name.
// Call Validate afterwards.
func (c *Cluster) Extend(o Options) error {
	l := newLoader(c, o)
	l.extending = true
	if err := l.readExtras(); err != nil {
		return err
	}
	return l.problems.Err()
}

// place is a key in a document. With no document, it is a key of a spec that no file gave.
type place struct {
	document *strictyaml.Document
	key      string
}

func (p place) below(format string, args ...any) place {
	return place{p.document, p.key + fmt.Sprintf(format, args...)}
}

// places says where the parts of a Cluster were written.
type places struct {
	cluster, networking *strictyaml.Document
	hosts               []hostPlace
	images              []place
	// hostsListed tells groups without addresses from no groups, which mean this machine.
	hostsListed bool
}

type hostPlace struct{ group, address place }

// report collects mistakes.
type report struct{ problems strictyaml.Problems }

func (r *report) refuse(at place, format string, args ...any) {
	problem := strictyaml.Problemf(at.key, format, args...)
	if at.document != nil {
		problem = at.document.Locate(problem)[0]
	}
	r.problems = append(r.problems, problem)
}

func (r *report) check(at place, err error) {
	if err != nil {
		r.refuse(at, "%v", err)
	}
}

type loader struct {
	Options
	report
	cluster *Cluster
	places  places
	// kubeadm holds the documents that were read, apart from any that the cluster had before.
	kubeadm      kubeadm.Documents
	configsNamed map[string]int
	// hostBytes adds up the settings of hosts, which a range repeats for each.
	hostBytes          int
	extending, lenient bool
}

func newLoader(c *Cluster, o Options) *loader {
	l := &loader{Options: o, cluster: c, configsNamed: map[string]int{}}
	l.places.hosts = make([]hostPlace, len(c.Hosts))
	for i, config := range c.Configs {
		l.configsNamed[config.Name] = i
	}
	return l
}

func (l *loader) warnf(at place, format string, args ...any) {
	if l.Warn != nil {
		l.Warn(at.document.Locate(strictyaml.Problemf(at.key, format, args...))[0].String())
	}
}

func (l *loader) open(name string) (strictyaml.Source, error) {
	if name == "-" {
		stdin := l.Stdin
		if l.Stdin = nil; stdin == nil {
			return strictyaml.Source{}, errors.New("standard input can be read only once: give the other input as a file")
		}
		return strictyaml.ReadSource("standard input", stdin)
	}
	file, err := os.Open(name)
	if err != nil {
		return strictyaml.Source{}, err
	}
	defer file.Close() //nolint:errcheck // only read
	return strictyaml.ReadSource(name, file)
}

func (l *loader) readExtras() error {
	for _, name := range l.ConfigFiles {
		source, err := l.open(name)
		if err == nil {
			err = l.readSource(source)
		}
		if err != nil {
			return err
		}
	}
	if l.TFJSON != "" {
		if err := l.readTerraform(); err != nil {
			return err
		}
	}
	l.settleHosts()
	l.cluster.Kubeadm = l.kubeadm.Over(l.cluster.Kubeadm)
	return nil
}

func (l *loader) readSource(source strictyaml.Source) error {
	documents, err := strictyaml.Parse(source)
	if err != nil {
		return err
	}
	for _, document := range documents {
		document.Lenient = l.lenient
		written := document.Header("kind")
		known := slices.IndexFunc(kinds(), func(kind string) bool { return strings.EqualFold(kind, written) })
		switch {
		case known >= 0:
			l.readDocument(kinds()[known], document)
		case l.lenient:
		case written == "":
			l.refuse(place{document, ""}, "this document has no `kind`: add one of %s, or remove the --- above it", strings.Join(kinds(), ", "))
		default:
			l.refuse(place{document, "kind"}, "no such kind as %.60q, %s", written, strictyaml.Suggest(written, kinds()))
		}
	}
	return nil
}

func (l *loader) readDocument(kind string, document *strictyaml.Document) {
	switch {
	case kind == clusterKind && (l.places.cluster != nil || l.extending):
		l.refuse(place{document, "kind"}, "this is a second Cluster: give each cluster a Clusterfile of its own")
	case kind == clusterKind:
		l.readCluster(document)
	case kind == configKind:
		l.readConfig(document)
	default:
		l.problems = append(l.problems, l.kubeadm.Read(kubeadm.Kind(kind), document)...)
		if kubeadm.Kind(kind) == kubeadm.ClusterKind {
			l.places.networking = document
		}
	}
}

func (l *loader) readConfig(document *strictyaml.Document) {
	var written configDocument
	problems := document.Decode(written.Shape(), &written)
	spec := written.Spec
	config := render.Config{Name: written.Metadata.Name, Match: spec.Match, Path: spec.Path, Strategy: render.Strategy(strings.ToLower(string(spec.Strategy))), Data: spec.Data}
	if err := config.Validate(); err != nil && len(problems) == 0 && !l.lenient {
		key := "spec.path"
		if (render.Config{Path: config.Path}).Validate() == nil {
			key = "spec.strategy"
		}
		l.refuse(place{document, key}, "%v", err)
		return
	}
	if l.problems = append(l.problems, problems...); len(problems) > 0 {
		return
	}
	if i, seen := l.configsNamed[config.Name]; seen && config.Name != "" {
		l.warnf(place{document, "metadata.name"}, "this Config replaces the earlier one named %s", config.Name)
		l.cluster.Configs[i] = config
		return
	}
	l.configsNamed[config.Name] = len(l.cluster.Configs)
	l.cluster.Configs = append(l.cluster.Configs, config)
}
