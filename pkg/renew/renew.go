// Package renew keeps a master's leaf certificates fresh. It runs on the master, inside the helper.
package renew

import (
	"bytes"
	"context"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"
)

const (
	servingCert = "/etc/kubernetes/pki/apiserver.crt"
	adminConf   = "/etc/kubernetes/admin.conf"
)

// Timer is the unit that starts Service daily. Its delay keeps masters from restarting together.
const Timer = `[Unit]
Description=Renew the control plane's certificates before they expire

[Timer]
OnCalendar=daily
RandomizedDelaySec=12h
Persistent=true

[Install]
WantedBy=timers.target
`

// Service is the unit that renews the certificates if they are due.
func Service(helperPath, configPath string) string {
	return fmt.Sprintf("[Unit]\nDescription=Renew the control plane's certificates if they are due\n\n[Service]\nType=oneshot\nExecStart=%s renew %s\n", helperPath, configPath)
}

// Config is the file that says how this master was made.
type Config struct {
	Version       int    `json:"version"`
	Kubeadm       string `json:"kubeadm"`
	KubeadmConfig string `json:"kubeadmConfig"`
	// Copies are where users keep the administrator's kubeconfig. One that they have changed is left alone.
	Copies []string `json:"copies"`
}

// Parse reads the first certificate of a PEM file.
func Parse(data []byte) (*x509.Certificate, error) {
	block, _ := pem.Decode(data)
	if block == nil {
		return nil, errors.New("it holds no certificate")
	}
	return x509.ParseCertificate(block.Bytes)
}

// Due reports whether less than a third of a certificate's life is left.
func Due(cert *x509.Certificate, now time.Time) bool {
	return cert.NotAfter.Sub(now) < cert.NotAfter.Sub(cert.NotBefore)/3
}

// Run renews the certificates if they are due or force is set, and restarts what uses them.
func Run(ctx context.Context, configPath string, force bool) error {
	var config Config
	data, err := os.ReadFile(configPath)
	if err == nil {
		err = json.Unmarshal(data, &config)
	}
	if err != nil {
		return err
	}
	if data, err = os.ReadFile(servingCert); err != nil {
		return err
	}
	cert, err := Parse(data)
	if err != nil {
		return fmt.Errorf("%s: %w", servingCert, err)
	}
	if !force && !Due(cert, time.Now()) {
		return nil
	}
	old, err := os.ReadFile(adminConf)
	if err != nil {
		return err
	}
	if _, err := output(ctx, config.Kubeadm, "certs", "renew", "all", "--config", config.KubeadmConfig); err != nil {
		return err
	}
	return errors.Join(refresh(config.Copies, old), restart(ctx))
}

func refresh(copies []string, old []byte) error {
	renewed, err := os.ReadFile(adminConf)
	for _, path := range copies {
		if err == nil {
			err = rewrite(path, old, renewed)
		}
	}
	return err
}

// rewrite replaces a file's content if it is still old. It opens the file once, since its folder is a user's.
func rewrite(path string, old, renewed []byte) error {
	file, err := os.OpenFile(path, os.O_RDWR|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil //nolint:nilerr // the user has removed or replaced it
	}
	defer file.Close()
	if have, err := io.ReadAll(io.LimitReader(file, int64(len(old))+1)); err != nil || !bytes.Equal(have, old) {
		return err
	}
	if _, err := file.WriteAt(renewed, 0); err != nil {
		return err
	}
	return file.Truncate(int64(len(renewed)))
}

// restart stops the containers that read their client certificates only once. The kubelet starts them again.
func restart(ctx context.Context) error {
	ids, err := output(ctx, "crictl", "ps", "--quiet", "--label", "io.kubernetes.pod.namespace=kube-system", "--name", "^kube-(apiserver|controller-manager|scheduler)$")
	if err != nil || ids == "" {
		return err
	}
	_, err = output(ctx, "crictl", append([]string{"stop", "--timeout", "5"}, strings.Fields(ids)...)...)
	return err
}

func output(ctx context.Context, program string, args ...string) (string, error) {
	command := exec.CommandContext(ctx, program, args...)
	command.Stderr = os.Stderr
	out, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w", command, err)
	}
	return strings.TrimSpace(string(out)), nil
}
