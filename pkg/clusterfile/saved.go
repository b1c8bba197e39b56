package clusterfile

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"slipway/pkg/strictyaml"
)

// Saved is what sealos keeps of a live cluster.
type Saved struct {
	Cluster *Cluster
	// Phase is ClusterSuccess, ClusterInProcess or ClusterFailed.
	Phase string `json:"phase"`
	// Mounts are the images that were installed, in order.
	Mounts []Mount `json:"mounts"`
}

// Mount is an image as sealos installed it. Its Env is the only record of -e.
type Mount struct {
	Name       string            `json:"name"`
	Type       string            `json:"type"`
	ImageName  string            `json:"imageName"`
	Env        map[string]string `json:"env"`
	Labels     map[string]string `json:"labels"`
	Cmd        []string          `json:"cmd"`
	Entrypoint []string          `json:"entrypoint"`
}

// LoadSaved reads the Clusterfile that sealos stored. It is no template, what sealos would have
// ignored is ignored, and the result is not validated, since the cluster exists either way.
func LoadSaved(name string, data []byte) (*Saved, error) {
	source, err := strictyaml.ReadSource(name, bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	l := newLoader(&Cluster{}, Options{})
	l.lenient = true
	if err := l.readSource(source); err != nil {
		return nil, err
	}
	if err := l.readExtras(); err != nil {
		return nil, err
	}
	if l.places.cluster == nil || len(l.cluster.Hosts) == 0 {
		return nil, fmt.Errorf("%s names no Cluster with hosts: give the file that sealos keeps as ~/.sealos/NAME/Clusterfile", name)
	}
	// A host that could not be read would be left out of the cluster.
	problems := slices.DeleteFunc(l.problems, func(p strictyaml.Problem) bool {
		return !strings.HasPrefix(p.Key, "spec.hosts") || strings.Contains(p.Key, ".env")
	})
	type withStatus struct {
		Status Saved `json:"status"`
	}
	var stored withStatus
	if err := append(problems, l.places.cluster.Decode(strictyaml.ShapeOf[withStatus](), &stored)...).Err(); err != nil {
		return nil, err
	}
	stored.Status.Cluster = l.cluster
	return &stored.Status, nil
}
