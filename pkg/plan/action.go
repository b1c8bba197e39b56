package plan

import (
	"net/netip"

	"slipway/pkg/clusterfile"
	"slipway/pkg/etcd"
	"slipway/pkg/kube"
	"slipway/pkg/kubeadm"
	"slipway/pkg/node"
	"slipway/pkg/state"
	"slipway/pkg/tree"
)

// Action is what a step does, as data. Unless it is a Job, a Guest or says otherwise, it can be repeated.
type Action interface{ isAction() }

type action struct{}

func (action) isAction() {}

// Actions on the step's host.
type (
	// Sequence does its actions in order.
	Sequence []Action

	// Claim marks the host as the cluster's.
	Claim struct {
		action
		node.Claim
		// Preserve are files that hooks will change, and SetAside folders that they would remove.
		Preserve, SetAside []string
	}

	// Send makes a folder equal to Files.
	Send struct {
		action
		Dir      string
		Files    tree.Tree
		Priority int
		RelayIP  string
	}

	// Write writes files, and takes back those in Remove.
	Write struct {
		action
		Files  []node.File
		Remove []string
		// Helper is a path for a copy of the helper, for units to run.
		Helper string
	}

	// Names sets Slipway's lines in /etc/hosts.
	Names struct {
		action
		Addresses map[string]string
	}

	// Run runs a command that is safe to repeat. If it is Optional, its failure is only logged.
	Run struct {
		action
		node.Command
		Optional bool
	}

	// Job runs a command once, under the host's journal.
	Job struct {
		action
		node.Job
	}

	// ForgetJobs waits for the jobs whose names have the prefix, and lets them run again.
	ForgetJobs struct {
		action
		Prefix string
	}

	// Flush makes what has been done safe from a power cut.
	Flush struct{ action }

	// StopPods stops the kubelet and all pods, and unmounts their volumes.
	StopPods struct{ action }

	// Release gives the host back as it was found.
	Release struct {
		action
		node.Release
	}

	// Tidy removes placed folders, and then content that no other uses.
	Tidy struct {
		action
		Dirs []string
	}

	// RegistryCredentials writes into Dir what a registry needs to check logins and, with a Domain, to speak TLS.
	RegistryCredentials struct {
		action
		Dir, User, Password, Domain string
	}

	// Configure writes a file for kubeadm, once the host's container runtime can be asked about itself.
	Configure struct {
		action
		Path   string
		Kind   ConfigKind
		Config *kubeadm.Config
		Node   kubeadm.Node
		// Etcd is for ForEtcd. With no InitialCluster, Learner is first added to the live etcd.
		Etcd    kubeadm.MasterOptions
		Learner etcd.Member
	}

	// Pull pulls those of the images that kubeadm lists for ConfigPath whose names have one of the words in Only.
	Pull struct {
		action
		Kubeadm, ConfigPath string
		Only                []string
	}

	// KubeletIdentity issues a kubelet's client certificate, in the form in which it rotates it by itself.
	KubeletIdentity struct {
		action
		Node, Server string
	}

	// ShareKubeconfig gives root and the login user a master's administrator kubeconfig.
	ShareKubeconfig struct {
		action
		Users []node.User
	}

	// CheckGates refuses feature gates that the kubelet at Old knows and the one at New does not.
	CheckGates struct {
		action
		Old, New, Version string
		Gates             map[string]map[string]bool
	}

	// Guest runs one command of an application, and records what it wrote to the cluster.
	Guest struct {
		action
		Job        node.Job
		Repository string
		// Repeat says that an earlier try may have left a Helm release unfinished.
		Repeat bool
	}

	// ListTools notes in the file at Path which programs the host has.
	ListTools struct {
		action
		Path, Key string
	}

	// CopyTools brings an application's programs from whichever master has them, or from Files.
	CopyTools struct {
		action
		Repository string
		Files      tree.Tree
	}
)

// Actions on the cluster. Those with a host ask that master's own API server or etcd.
type (
	// AwaitAPI waits for the API server.
	AwaitAPI struct{ action }

	// AwaitEtcd waits until etcd has a quorum.
	AwaitEtcd struct{ action }

	// AwaitControllers waits until the controller manager is at work.
	AwaitControllers struct{ action }

	// AwaitStaticPod waits for the pod of the manifest at Path.
	AwaitStaticPod struct {
		action
		Node, Path string
	}

	// Token creates, or with Delete ends, the run's bootstrap token.
	Token struct {
		action
		Delete bool
	}

	// ChangeNode does one thing to a Node object.
	ChangeNode struct {
		action
		Name   string
		Change NodeChange
	}

	// MarkNode waits for a Node object, and changes its labels and taints.
	MarkNode struct {
		action
		Name        string
		Old, Wanted kube.Marks
		// Socket notes the container runtime's socket on it, which kubeadm reads later.
		Socket bool
	}

	// KeepNodes removes the Node objects of all other machines.
	KeepNodes struct {
		action
		MachineIDs []string
	}

	// InstallDNS installs or updates CoreDNS by kubeadm's Phase, and spreads it over the nodes.
	InstallDNS struct {
		action
		Phase               Sequence
		Kubeadm, ConfigPath string
	}

	// RestartProxy makes kube-proxy read its settings again.
	RestartProxy struct {
		action
		Revision string
	}

	// RestartDaemons waits until the nodes report these addresses, and then restarts the DaemonSets on the hosts' network.
	RestartDaemons struct {
		action
		Addresses map[string]netip.Addr
	}

	// DeleteObjects removes objects from the cluster.
	DeleteObjects struct {
		action
		Objects []kube.Object
	}

	// Promote gives an etcd learner its vote.
	Promote struct {
		action
		Member etcd.Member
	}

	// RemoveMember takes a member out of etcd, asking the masters at the addresses Through.
	RemoveMember struct {
		action
		Member  etcd.Member
		Through []string
	}

	// Checkpoint keeps a snapshot of etcd, here and in Dir on each master, for a rollback.
	Checkpoint struct {
		action
		state.Checkpoint
		Dir string
	}

	// Salvage makes the state's Seed from the etcd data of masters whose
	// members no longer find each other. Each member is first started alone, by its Manifest.
	Salvage struct {
		action
		// Masters has each one's old node address.
		Masters  map[string]netip.Addr
		Manifest string
	}

	// SeedEtcd gives a member, unless it has data, that of the state's Seed.
	SeedEtcd struct {
		action
		Member                  etcd.Member
		InitialCluster, DataDir string
	}

	// Push uploads container images to the site's own registry.
	Push struct {
		action
		Files    tree.Tree
		Registry clusterfile.PrivateRegistry
	}

	// Inventory completes the record of what an application installed, and removes what its
	// Manifests no longer declare. Tools are those that its host has gained since ListTools.
	Inventory struct {
		action
		Repository, ToolList string
		Files                tree.Tree
	}

	// Mend makes the missing objects of an application's Helm releases again.
	Mend struct {
		action
		Repository string
	}

	// Uninstall removes what an application installed.
	Uninstall struct {
		action
		Repository string
		DeleteData bool
	}

	// Verify waits until the nodes are Ready and the workloads available, the applications' included.
	Verify struct {
		action
		// Nodes has the host of each node.
		Nodes        map[string]string
		Workloads    []kube.Object
		Repositories []string
	}
)

func (Sequence) isAction() {}

// ConfigKind is what a file for kubeadm is for.
type ConfigKind int

// A master's phases, its phase "etcd local", a worker's join, and a joined worker's kubelet.
const (
	ForMaster ConfigKind = iota
	ForEtcd
	ForJoin
	ForKubelet
)

// NodeChange is something that is done to a Node object.
type NodeChange int

// Drain spares pods that nothing would make again, and Evacuate does not. Silence marks a node
// whose kubelet has been stopped, and AwaitReport waits for it to be heard from.
const (
	Drain NodeChange = iota
	Evacuate
	Uncordon
	Silence
	AwaitReport
	AwaitReady
	Delete
)

func run(argv ...string) Run { return Run{Command: node.Command{Argv: argv}} }
