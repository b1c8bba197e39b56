package plan

import (
	"slipway/pkg/graph"
	"slipway/pkg/node"
	"slipway/pkg/renew"
)

const (
	renewTimer  = "slipway-renew.timer"
	renewConfig = "/etc/slipway/renew.json"
)

// keepRenewing installs the timer with which a master renews its own certificates.
func (p *planner) keepRenewing(m *member) graph.ID {
	config := renew.Config{Version: 1, Kubeadm: p.kubeadmPath(m), KubeadmConfig: p.layout.MasterConfig()}
	for _, user := range adminUsers(m) {
		config.Copies = append(config.Copies, user.Home+"/.kube/config")
	}
	needs := []graph.ID{m.claimed, m.cleared, m.registered}
	set := fileSet{
		name: "renewal", title: "schedule certificate renewal", unit: renewTimer, helper: true,
		files: []node.File{
			textFile(renewConfig, string(encode(config))),
			textFile(unitDir+"/slipway-renew.service", renew.Service(HelperPath, renewConfig)),
			textFile(unitDir+"/"+renewTimer, renew.Timer),
		},
		then: []Action{run("systemctl", "enable", "--now", renewTimer)},
	}
	return p.keep(m, set, needs...)
}

// renewCertificates renews the masters' certificates, one master at a time. Once they have expired
// no master can come back alone, so all are renewed before any is waited for.
func (p *planner) renewCertificates() {
	if !p.RenewCertificates {
		return
	}
	for _, m := range p.presentMasters() {
		if m.joining() {
			continue
		}
		do := Sequence{Write{Helper: HelperPath}, run(HelperPath, "renew", renewConfig, "--now"), p.renewKubelet(m)}
		if m.Serving {
			do = append(do, AwaitAPI{})
		}
		m.started = p.add(m.address(), "renew", "renew certificates", do, m.runtime, p.serial).ID
		p.serial = m.started
	}
}

func (p *planner) renewKubelet(m *member) Sequence {
	return Sequence{p.kubeletIdentity(m), run("systemctl", "restart", "kubelet")}
}
