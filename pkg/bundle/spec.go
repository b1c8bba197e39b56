package bundle

import (
	"encoding/json"
	"errors"
	"maps"
	"regexp"
	"slices"

	"slipway/pkg/bundle/archive"
	"slipway/pkg/clusterfile"
)

// keyMaterial finds the secrets that span several lines.
var keyMaterial = regexp.MustCompile(`PRIVATE KEY|(?i:kind"?:\s*"?Secret\b)`)

// Spec is what a bundle says about installing its images.
type Spec struct {
	// Cluster is the Clusterfile without its hosts, logins, site settings and secrets.
	Cluster *clusterfile.Cluster `json:"cluster"`
	// Withheld names the variables, commands and documents that were left out because they hold a secret.
	Withheld      []string `json:"withheld,omitempty"`
	Architectures []string `json:"architectures"`
}

// specOf leaves out whole whatever holds a secret, since a masked one could be installed as the password.
func specOf(cluster *clusterfile.Cluster) Spec {
	var s Spec
	masked := cluster.Masked()
	s.Cluster = &clusterfile.Cluster{
		Name: cluster.Name, Env: s.variables(cluster.Env, masked.Env), Command: s.command(cluster.Command, masked.Command),
		Kubeadm: cluster.Kubeadm.ReplaceSecrets(func(string) string {
			s.Withheld = append(s.Withheld, "kubeadm's tokens and keys")
			return ""
		}),
	}
	for i, image := range cluster.Images {
		image.Env, image.Command = s.variables(image.Env, masked.Images[i].Env), s.command(image.Command, masked.Images[i].Command)
		s.Cluster.Images = append(s.Cluster.Images, image)
	}
	for i, config := range cluster.Configs {
		if config.Data != masked.Configs[i].Data || keyMaterial.MatchString(config.Data) {
			s.Withheld = append(s.Withheld, "the Config for "+config.Path)
		} else {
			s.Cluster.Configs = append(s.Cluster.Configs, config)
		}
	}
	s.Withheld = slices.Compact(slices.Sorted(slices.Values(s.Withheld)))
	return s
}

func (s *Spec) variables(env, masked map[string]string) map[string]string {
	env = maps.Clone(env)
	for name, value := range env {
		if value != masked[name] || keyMaterial.MatchString(value) {
			delete(env, name)
			s.Withheld = append(s.Withheld, "the variable "+name)
		}
	}
	return env
}

func (s *Spec) command(lines, masked []string) []string {
	if slices.Equal(lines, masked) {
		return lines
	}
	s.Withheld = append(s.Withheld, "a command")
	return nil
}

func (s *Spec) encode() ([]byte, error) { return json.Marshal(s) }

func readSpec(bundle *archive.Reader) (Spec, error) {
	var s Spec
	if json.Unmarshal(bundle.Spec, &s) != nil || s.Cluster == nil || len(s.Architectures) == 0 {
		return s, errors.New("the Clusterfile inside it cannot be read: make the bundle again")
	}
	return s, nil
}
