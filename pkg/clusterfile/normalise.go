package clusterfile

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"slipway/pkg/contract"
	"slipway/pkg/ssh"
	"slipway/pkg/strictyaml"
)

const (
	// maxHostBytes bounds the settings of all hosts together, since a range multiplies them.
	maxHostBytes = 8 << 20
	// maxRepeats bounds the further groups that list a host. Any more count as listing it twice.
	maxRepeats = 16
)

func (l *loader) readCluster(document *strictyaml.Document) {
	var written clusterDocument
	l.problems = append(l.problems, document.Decode(written.Shape(), &written)...)
	l.places.cluster = document
	spec, at := written.Spec, place{document, "spec"}
	*l.cluster = Cluster{
		Name:        written.Metadata.Name,
		Env:         l.userVariables(spec.Env, at),
		Command:     orNil(spec.Command),
		SSH:         AbsolutePaths(ssh.Login(spec.SSH)),
		NodeAddress: strings.Join(fields(string(spec.NodeAddress)), ","),
		Site:        l.loadSite(spec.Site, at.below(".site")),
		Configs:     l.cluster.Configs,
	}
	l.addImages(spec.Image, at.below(".image"))
	l.places.hostsListed = len(spec.Hosts) > 0
	if !l.places.hostsListed && document.Wrote("spec.hosts") && l.TFJSON == "" && len(l.problems) == 0 {
		l.warnf(at.below(".hosts"), "the list is empty, so this machine is the cluster's only host")
	}
	for i, group := range spec.Hosts {
		l.addGroup(group, at.below(".hosts[%d]", i))
	}
}

func orNil[S ~[]E, E any](list S) S {
	if len(list) == 0 {
		return nil
	}
	return list
}

// AbsolutePaths makes a login's files mean the same from any folder.
func AbsolutePaths(login ssh.Login) ssh.Login {
	for _, path := range []*string{&login.Pk, &login.PasswdFile} {
		if absolute, err := filepath.Abs(*path); err == nil && *path != "" && !strings.HasPrefix(*path, "~") {
			*path = absolute
		}
	}
	return login
}

// userVariables leaves out the names that belong to the runtime, as sealos does.
func (l *loader) userVariables(env variables, at place) map[string]string {
	for _, name := range slices.Sorted(maps.Keys(env)) {
		if strings.HasPrefix(name, "SEALOS_SYS") {
			l.warnf(at.below(".env"), "%s is set by Slipway or the image, and is ignored here", name)
			delete(env, name)
		}
	}
	if len(env) == 0 {
		return nil
	}
	return env
}

// addImages lets a later tag take the place of an earlier one: sealos lists both after an upgrade.
func (l *loader) addImages(entries []imageEntry, at place) {
	positions := map[string]int{}
	for i, entry := range entries {
		image := Image{Ref: strings.TrimSpace(entry.Ref), Env: entry.Env, Command: orNil(entry.Command)}
		repository := contract.Repository(image.Ref)
		if earlier, seen := positions[repository]; seen && !isArchive(image.Ref) {
			l.warnf(at.below("[%d]", i), "%s takes the place of %s, since a cluster holds one tag of an image", image.Ref, l.cluster.Images[earlier].Ref)
			l.cluster.Images[earlier], l.places.images[earlier] = image, at.below("[%d]", i)
			continue
		}
		positions[repository] = len(l.cluster.Images)
		l.cluster.Images, l.places.images = append(l.cluster.Images, image), append(l.places.images, at.below("[%d]", i))
	}
}

func (l *loader) addGroup(group hostGroup, at place) {
	shared := Host{
		SSH:         AbsolutePaths(ssh.Login(group.SSH)),
		Roles:       distinct(fields(strings.ToLower(strings.Join(group.Roles, ",")))),
		Env:         l.userVariables(group.Env, at),
		NodeName:    strings.ToLower(group.NodeName),
		NodeAddress: strings.Join(fields(string(group.NodeAddress)), ","),
		Labels:      group.Labels,
		Taints:      orNil(group.Taints),
	}
	size := len(fmt.Sprint(shared))
	for i, entry := range group.IPs {
		if l.hostBytes > maxHostBytes {
			return
		}
		address := at.below(".ips[%d]", i)
		hosts, err := ParseHosts(entry)
		if l.check(address, err); err != nil {
			l.hostBytes += maxHostBytes / 100 // it may have been expanded before it failed
			continue
		}
		switch l.hostBytes += size * len(hosts); {
		case len(l.cluster.Hosts)+len(hosts) > MaxHosts:
			l.check(address, errTooManyHosts)
			l.hostBytes = maxHostBytes + 1
			return
		case l.hostBytes > maxHostBytes:
			l.refuse(address, "the settings of all hosts together pass the limit of %d MiB: move what they share to spec.env and spec.ssh", maxHostBytes>>20)
			return
		}
		for _, parsed := range hosts {
			host := shared
			host.Address, host.SSH.Port = parsed.Address, cmp.Or(parsed.SSH.Port, shared.SSH.Port)
			l.cluster.Hosts, l.places.hosts = append(l.cluster.Hosts, host), append(l.places.hosts, hostPlace{at, address})
		}
	}
}

func distinct(list []string) []string {
	seen := map[string]bool{}
	return orNil(slices.DeleteFunc(list, func(word string) bool {
		repeated := seen[word]
		seen[word] = true
		return repeated
	}))
}

// endpoint tells machines apart before any has been reached. Behind a NAT several share an address.
type endpoint struct {
	address, jump string
	port          uint16
}

func (c *Cluster) endpoint(h Host) endpoint {
	login := c.Login(h)
	return endpoint{strings.ToLower(h.Address), login.Jump, cmp.Or(login.Port, 22)}
}

func (h Host) joins() bool { return h.IsMaster() || h.HasRole(RoleNode) }

// settleHosts makes one entry of a host that a second group only gives further roles, such as registry.
func (l *loader) settleHosts() {
	c := l.cluster
	var hosts []Host
	var written []hostPlace
	positions, repeats := map[endpoint]int{}, map[int]int{}
	for i, host := range c.Hosts {
		if host.SSH.Port == c.SSH.Port {
			host.SSH.Port = 0
		}
		first, seen := positions[c.endpoint(host)]
		if seen && hosts[first].joins() != host.joins() && repeats[first] < maxRepeats {
			hosts[first] = combine(hosts[first], host)
			repeats[first]++
			continue
		}
		positions[c.endpoint(host)] = len(hosts)
		hosts, written = append(hosts, host), append(written, l.places.hosts[i])
	}
	c.Hosts, l.places.hosts = hosts, written
	if first := slices.IndexFunc(hosts, Host.IsMaster); first >= 0 {
		hosts[first].NodeName = cmp.Or(hosts[first].NodeName, l.kubeadm.TakeNodeName())
	}
}

func combine(first, second Host) Host {
	return Host{
		Address:     first.Address,
		SSH:         second.SSH.Over(first.SSH),
		Roles:       distinct(slices.Concat(first.Roles, second.Roles)),
		Env:         overlay(first.Env, second.Env),
		NodeName:    cmp.Or(second.NodeName, first.NodeName),
		NodeAddress: cmp.Or(second.NodeAddress, first.NodeAddress),
		Labels:      overlay(first.Labels, second.Labels),
		Taints:      orNil(slices.Concat(first.Taints, second.Taints)),
	}
}
