package engine

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"time"

	"k8s.io/client-go/tools/clientcmd/api"

	"slipway/pkg/kube"
	"slipway/pkg/kubeadm"
	"slipway/pkg/plan"
)

// Access is an administrator's way into a cluster.
type Access struct {
	Server     string
	Kubeconfig []byte
}

// servingMaster returns a master whose API server is ready, with a client for it.
func (s *Session) servingMaster(ctx context.Context) (plan.Master, *kubeadm.Config, *kube.Client, error) {
	current, err := s.Existing()
	if err != nil {
		return plan.Master{}, nil, nil, err
	}
	failure := errors.New("no master can be reached")
	if !current.Founded() {
		failure = errors.New("the cluster is not finished: run again the command that began it")
	}
	for _, was := range current.Hosts {
		if v := s.visits[was.Address]; !was.Master || v == nil || v.err != nil || !current.Founded() {
			continue
		}
		master, config, err := masterOf(current, was, was.Address)
		if err != nil {
			return master, nil, nil, err
		}
		client, err := s.Fleet.API(current.Secrets.Authorities, s.Patience, master)
		if err != nil {
			return master, nil, nil, err
		}
		if failure = client.Ready(ctx); failure == nil {
			return master, config, client, nil
		}
	}
	return plan.Master{}, nil, nil, failure
}

// Access issues a kubeconfig. With tunnel, its server is a loopback port that lasts as long as ctx.
func (s *Session) Access(ctx context.Context, life time.Duration, tunnel bool) (*Access, error) {
	master, config, client, err := s.servingMaster(ctx)
	if err != nil {
		return nil, err
	}
	server := master.API.String()
	if !strings.HasPrefix(config.Endpoint(), kubeadm.APIName+":") {
		server = config.Endpoint()
	}
	if tunnel {
		if server, err = s.tunnel(ctx, master); err != nil {
			return nil, err
		}
	} else if s.Dialer.Dial != nil || s.State.Spec.SSH.Jump != "" {
		s.Reporter.Note("if this machine cannot reach " + server + " itself, add --tunnel")
	}
	authority := s.State.Secrets.Authorities.Cluster
	admin, err := authority.IssueClient("kubernetes-admin", client.AdminGroup(ctx), life)
	if err != nil {
		return nil, err
	}
	access := &Access{Server: "https://" + server}
	access.Kubeconfig, err = kube.Kubeconfig(s.Name, access.Server, authority.Cert, &api.AuthInfo{ClientCertificateData: []byte(admin.Cert), ClientKeyData: []byte(admin.Key)})
	return access, err
}

func (s *Session) tunnel(ctx context.Context, master plan.Master) (string, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			go s.carry(ctx, near, master)
		}
	}()
	return listener.Addr().String(), nil
}

// carry joins a connection to the API. Its client sees every failure as the connection's end.
func (s *Session) carry(ctx context.Context, near net.Conn, master plan.Master) {
	defer near.Close()
	far, err := s.Fleet.Reader(master.Host).Dial(ctx, master.API.String())
	if err != nil {
		s.Reporter.Note(err.Error())
		return
	}
	go func() {
		defer far.Close()
		_, _ = io.Copy(far, near)
	}()
	_, _ = io.Copy(near, far)
}
