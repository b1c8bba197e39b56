package clusterfile

import (
	"fmt"
	"net/netip"
	"path"
	"regexp"
	"slices"

	"slipway/pkg/kubeadm"
)

// Interface is one of a host's network interfaces.
type Interface struct {
	Name      string
	Addresses []netip.Prefix
}

const maxSelectorTerms = 32

// term is part of a selector: a subnet (an address is one of full length), or a pattern of interface names.
type term struct {
	subnet  netip.Prefix
	pattern string
}

var (
	interfacePattern = regexp.MustCompile(`^[A-Za-z*][\w.*@-]{0,14}$`)
	// podInterface matches what container runtimes, pod networks and kube-proxy make.
	podInterface = regexp.MustCompile(`^(docker\d|br-[0-9a-f]{12}$|podman|nerdctl|virbr|veth|cni|flannel|cali|tunl|vxlan\.|cilium_|lxc|kube-|nodelocaldns|ovn\d|weave)`)
)

func parseSelector(selector string) ([]term, error) {
	var terms []term
	for _, word := range fields(selector) {
		if subnet, err := netip.ParsePrefix(word); err == nil {
			terms = append(terms, term{subnet: subnet})
		} else if address, port, ok := splitIP(word); ok && port == 0 {
			terms = append(terms, term{subnet: netip.PrefixFrom(address, address.BitLen())})
		} else if interfacePattern.MatchString(word) {
			terms = append(terms, term{pattern: word})
		} else {
			return nil, fmt.Errorf("%.60q is not an address, a subnet or an interface: write it as 10.0.0.5, 10.0.0.0/24 or eth1", word)
		}
		if len(terms) > maxSelectorTerms {
			return nil, fmt.Errorf("more than the limit of %d entries: give a subnet", maxSelectorTerms)
		}
	}
	return terms, nil
}

func exactAddresses(selector string) []netip.Addr {
	var addresses []netip.Addr
	terms, _ := parseSelector(selector)
	for _, t := range terms {
		if t.subnet.IsSingleIP() {
			addresses = append(addresses, t.subnet.Addr())
		}
	}
	return addresses
}

type candidate struct {
	address netip.Addr
	link    string
}

func (c candidate) String() string { return fmt.Sprintf("%s (%s)", c.address, c.link) }

func (t term) matches(c candidate) bool {
	named, _ := path.Match(t.pattern, c.link)
	return named || t.subnet.Contains(c.address)
}

// SelectNodeAddresses chooses the address by which Kubernetes knows a host: one for each of the
// families, in their order. With no families there is one, or one for each family of the
// selector's addresses and subnets.
//
// Of the addresses that fit, the one that SSH reached wins. For a family that the selector does
// not speak of, the interface of the address chosen for the other one wins. Any other choice
// between several is refused.
func SelectNodeAddresses(selector, sshAddress string, interfaces []Interface, families []kubeadm.Family) ([]netip.Addr, error) {
	terms, err := parseSelector(selector)
	if err != nil {
		return nil, fmt.Errorf("nodeAddress: %w", err)
	}
	reached, _, _ := splitIP(sshAddress)
	var all []candidate
	for _, link := range interfaces {
		for _, prefix := range link.Addresses {
			c := candidate{prefix.Addr().Unmap(), link.Name}
			named := slices.ContainsFunc(terms, func(t term) bool { return t.pattern == c.link || t.subnet.IsSingleIP() && t.matches(c) })
			if c.address.IsGlobalUnicast() && (named || c.address == reached || !podInterface.MatchString(c.link)) {
				all = append(all, c)
			}
		}
	}
	fitting := filter(all, func(c candidate) bool {
		return len(terms) == 0 || slices.ContainsFunc(terms, func(t term) bool { return t.matches(c) })
	})
	if len(families) == 0 {
		families = impliedFamilies(terms, preferring(fitting, func(c candidate) bool { return c.address == reached }))
	}
	anchors := preferring(fitting, func(c candidate) bool { return c.address == reached })
	var chosen []netip.Addr
	for _, family := range families {
		ofFamily := func(c candidate) bool { return kubeadm.FamilyOf(c.address) == family }
		choices := filter(fitting, ofFamily)
		if !slices.ContainsFunc(terms, func(t term) bool { return t.pattern != "" || kubeadm.FamilyOf(t.subnet.Addr()) == family }) && (len(terms) == 0 || len(families) > 1) {
			choices = preferring(filter(all, ofFamily), func(c candidate) bool {
				return slices.ContainsFunc(anchors, func(anchor candidate) bool { return anchor.link == c.link })
			})
		}
		switch choices = preferring(choices, func(c candidate) bool { return c.address == reached }); {
		case len(choices) == 1:
			chosen = append(chosen, choices[0].address)
		case len(choices) > 1:
			return nil, fmt.Errorf("several %s addresses could be the node's: %v; %s", family, choices, setSelector)
		case selector != "":
			return nil, fmt.Errorf("no %s address fits nodeAddress %q: the host has %v; %s", family, selector, all, setSelector)
		default:
			return nil, fmt.Errorf("the cluster's ranges need an %s address, and the host has only %v: give it one, or change %s and %s", family, all, kubeadm.PodSubnetKey, kubeadm.ServiceSubnetKey)
		}
	}
	return chosen, nil
}

const setSelector = "set `nodeAddress` to an address, a subnet or an interface, on this host under spec.hosts or for all in spec"

func impliedFamilies(terms []term, candidates []candidate) []kubeadm.Family {
	var families []kubeadm.Family
	for _, t := range terms {
		if family := kubeadm.FamilyOf(t.subnet.Addr()); t.subnet.IsValid() && !slices.Contains(families, family) {
			families = append(families, family)
		}
	}
	switch {
	case len(families) > 0:
		return families
	case len(candidates) > 0 && !slices.ContainsFunc(candidates, func(c candidate) bool { return c.address.Is4() }):
		return []kubeadm.Family{kubeadm.IPv6}
	default:
		return []kubeadm.Family{kubeadm.IPv4}
	}
}

func filter(candidates []candidate, keep func(candidate) bool) []candidate {
	return slices.DeleteFunc(slices.Clone(candidates), func(c candidate) bool { return !keep(c) })
}

// preferring narrows candidates down, unless none would be left.
func preferring(candidates []candidate, better func(candidate) bool) []candidate {
	if narrowed := filter(candidates, better); len(narrowed) > 0 {
		return narrowed
	}
	return candidates
}
