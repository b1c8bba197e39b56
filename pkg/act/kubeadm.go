package act

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/tools/clientcmd/api"

	"slipway/pkg/await"
	"slipway/pkg/etcd"
	"slipway/pkg/fleet"
	"slipway/pkg/kube"
	"slipway/pkg/kubeadm"
	"slipway/pkg/node"
	"slipway/pkg/pki"
	"slipway/pkg/plan"
)

const (
	tokenLife = 2 * time.Hour
	// pullPatience covers a registry that is restarting, or a master that has just been lost.
	pullPatience = 45 * time.Second
)

func (d doing) configure(ctx context.Context, a plan.Configure) error {
	runtime, err := d.host.Runtime(ctx)
	if err != nil {
		return err
	}
	a.Node.CRISocket, a.Node.CgroupDriver = runtime.Socket, runtime.CgroupDriver
	if a.Kind == plan.ForEtcd && a.Etcd.EtcdInitialCluster == "" {
		err := d.withEtcd(d.others(), func(c *etcd.Client) error {
			members, err := c.AddLearner(ctx, a.Learner)
			a.Etcd = kubeadm.MasterOptions{EtcdInitialCluster: etcd.InitialCluster(members), EtcdClusterState: "existing"}
			return err
		})
		if err != nil {
			return fmt.Errorf("adding the member to etcd: %w", err)
		}
	}
	var data []byte
	switch a.Kind {
	case plan.ForMaster:
		data, err = a.Config.ForMaster(a.Node, kubeadm.MasterOptions{BootstrapToken: d.Token})
	case plan.ForEtcd:
		data, err = a.Config.ForMaster(a.Node, a.Etcd)
	case plan.ForJoin:
		data, err = a.Config.ForWorker(a.Node, d.Token, plan.DiscoveryPath(a.Path))
	case plan.ForKubelet:
		data, err = a.Config.ForKubelet(a.Node)
	}
	if err == nil {
		_, err = d.host.WriteFiles(ctx, node.File{Path: a.Path, Data: data})
	}
	return err
}

// listImages asks kubeadm for its images, and keeps those whose names have one of the words.
func (d doing) listImages(ctx context.Context, kubeadm, configPath string, words ...string) ([]string, error) {
	list, err := d.host.Output(ctx, node.Command{Argv: []string{kubeadm, "config", "images", "list", "--config", configPath}})
	return slices.DeleteFunc(strings.Fields(string(list)), func(image string) bool {
		return !slices.ContainsFunc(words, func(word string) bool { return strings.Contains(path.Base(image), word) })
	}), err
}

func (d doing) installDNS(ctx context.Context, api *kube.Client, a plan.InstallDNS) error {
	// kubeadm makes the Service last. Without it, what is there is the start of an earlier try.
	service := kube.Object{Version: "v1", Resource: "services", Namespace: kube.DNS().Namespace, Name: "kube-dns"}
	if missing, err := api.Missing(ctx, []kube.Object{service}); err == nil && len(missing) > 0 {
		if err := api.Delete(ctx, []kube.Object{kube.DNS()}); err != nil {
			return err
		}
	}
	err := d.do(ctx, a.Phase)
	var images []string
	// kubeadm will not touch a CoreDNS that is newer than any it knows, so then only the image changes.
	if exit, ok := errors.AsType[*node.ExitError](err); ok && strings.Contains(exit.Output, "unable to get list of changes") {
		images, err = d.listImages(ctx, a.Kubeadm, a.ConfigPath, "coredns")
	}
	if err != nil {
		return err
	}
	return api.TuneDNS(ctx, cmp.Or(images...))
}

func (d doing) pull(ctx context.Context, a plan.Pull) error {
	images, err := d.listImages(ctx, a.Kubeadm, a.ConfigPath, a.Only...)
	if err != nil {
		return err
	}
	return fleet.Each(images, func(image string) error {
		// The limit is on trying again: one pull may take as long as it needs.
		return await.Success(ctx, pullPatience, func(context.Context) error {
			err := d.command(ctx, "crictl", "pull", image)
			if !errors.As(err, new(*node.ExitError)) {
				return await.Final(err)
			}
			return err
		})
	})
}

// kubeletIdentity does what kubeadm's phase kubelet-finalize leads to, without the wait and the restart that it costs.
func (d doing) kubeletIdentity(ctx context.Context, a plan.KubeletIdentity) error {
	authority := d.Secrets.Authorities.Cluster
	pair, err := authority.IssueClient("system:node:"+a.Node, "system:nodes", pki.Year)
	if err != nil {
		return err
	}
	issued, current := plan.KubeletPKIDir+"/kubelet-client-slipway.pem", plan.KubeletPKIDir+"/kubelet-client-current.pem"
	config, err := kube.Kubeconfig("default", a.Server, authority.Cert, &api.AuthInfo{ClientCertificate: current, ClientKey: current})
	if err != nil {
		return err
	}
	_, err = d.host.WriteFiles(ctx,
		node.File{Path: issued, Data: []byte(pair.Cert + pair.Key)}, node.File{Path: current, Link: issued}, node.File{Path: plan.KubeletConf, Data: config})
	return err
}

func (d doing) shareKubeconfig(ctx context.Context, a plan.ShareKubeconfig) error {
	admin, err := d.host.ReadFile(ctx, plan.AdminConf)
	if err != nil {
		return err
	}
	for _, user := range a.Users {
		// kubectl and helm leave their caches in these.
		if err := d.host.Preserve(ctx, user.Home+"/.kube/cache", user.Home+"/.cache/helm"); err != nil {
			return err
		}
		if _, err := d.host.WriteFiles(ctx, node.File{Path: user.Home + "/.kube/config", Data: admin, Owner: user.Owner}); err != nil {
			return err
		}
	}
	return nil
}

// checkGates asks the kubelets, which know the gates of all components, and read them before their configuration.
func (d doing) checkGates(ctx context.Context, a plan.CheckGates) error {
	refuses := func(kubelet, gate string) bool {
		err := d.command(ctx, kubelet, "--feature-gates="+gate, "--config=/dev/null/none")
		exit := new(node.ExitError)
		return errors.As(err, &exit) && strings.Contains(exit.Output, "failed to set feature gates")
	}
	var errs []error
	for _, program := range slices.Sorted(maps.Keys(a.Gates)) {
		for _, name := range slices.Sorted(maps.Keys(a.Gates[program])) {
			gate := fmt.Sprintf("%s=%t", name, a.Gates[program][name])
			if program != "kubeadm" && refuses(a.New, gate) && !refuses(a.Old, gate) {
				errs = append(errs, fmt.Errorf("%s no longer takes the feature gate %s of %s: remove it from the Clusterfile", a.Version, gate, program))
			}
		}
	}
	return errors.Join(append(errs, ctx.Err())...)
}

// explainAPI adds to a failed wait the last words of the control plane's containers that have exited.
func (d doing) explainAPI(ctx context.Context, err error) error {
	if err == nil || ctx.Err() != nil || errors.As(err, new(*node.UnreachableError)) {
		return err
	}
	explained := err
	for _, name := range plan.ControlPlane() {
		id, listErr := d.host.Output(ctx, node.Command{Argv: []string{"crictl", "ps", "--quiet", "--latest", "--state", "exited", "--name", "^" + name + "$"}})
		var tail node.Tail
		if listErr == nil && len(id) > 0 && d.host.Run(ctx, node.Command{Argv: []string{"crictl", "logs", "--tail", "4", strings.TrimSpace(string(id))}}, &tail, &tail) == nil {
			explained = fmt.Errorf("%w\n%s exited, saying:\n%s", explained, name, strings.TrimSpace(tail.String()))
		}
	}
	if explained == err { //nolint:errorlint // whether anything was added
		return fmt.Errorf("%w\nsee journalctl -u kubelet on the host", err)
	}
	return explained
}
