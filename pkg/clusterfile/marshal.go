package clusterfile

import (
	"bytes"
	"net"
	"reflect"
	"slices"
	"strconv"

	"slipway/pkg/strictyaml"
)

// Marshal writes the Clusterfile as it was understood. Loading that gives the same Cluster. To show
// it to someone, marshal c.Masked().
func (c *Cluster) Marshal() ([]byte, error) {
	cluster := clusterDocument{header: header{apiVersion, clusterKind, metadata{c.Name}}}
	spec := &cluster.Spec
	spec.Hosts, spec.Env, spec.Command, spec.SSH, spec.NodeAddress, spec.Site = c.groups(), c.Env, c.Command, login(c.SSH), words(c.NodeAddress), c.Site
	for _, image := range c.Images {
		spec.Image = append(spec.Image, imageEntry{image.Ref, image.Env, image.Command})
	}
	file, err := strictyaml.Marshal(cluster)
	if err != nil {
		return nil, err
	}
	for _, config := range c.Configs {
		document := configDocument{header: header{apiVersion, configKind, metadata{config.Name}}}
		document.Spec.Match, document.Spec.Path, document.Spec.Strategy, document.Spec.Data = config.Match, config.Path, config.Strategy, config.Data
		text, err := strictyaml.Marshal(document)
		if err != nil {
			return nil, err
		}
		file = append(append(file, "---\n"...), text...)
	}
	components, err := c.Kubeadm.Marshal()
	// The file will be read as a template.
	return bytes.ReplaceAll(slices.Concat(file, components), []byte("{{"), []byte(`{{"{{"}}`)), err
}

// groups joins neighbours that differ only in their address and port.
func (c *Cluster) groups() []hostGroup {
	var groups []hostGroup
	var previous hostGroup
	for i, h := range c.Hosts {
		address := h.Address
		if h.SSH.Port != 0 {
			address = net.JoinHostPort(address, strconv.Itoa(int(h.SSH.Port)))
		}
		h.SSH.Port = 0
		group := hostGroup{Roles: h.Roles, Env: h.Env, SSH: login(h.SSH), NodeName: h.NodeName, NodeAddress: words(h.NodeAddress), Labels: h.Labels, Taints: h.Taints}
		if i == 0 || !reflect.DeepEqual(group, previous) {
			groups, previous = append(groups, group), group
		}
		last := &groups[len(groups)-1]
		last.IPs = append(last.IPs, address)
	}
	return groups
}
