package image

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/BurntSushi/toml"
	"go.podman.io/common/pkg/auth"
	"go.podman.io/image/v5/docker/reference"
	"go.podman.io/image/v5/pkg/sysregistriesv2"
	"go.podman.io/image/v5/signature"
	"go.podman.io/image/v5/types"
	"go.podman.io/storage/pkg/configfile"
)

// configure supplies the files that containers/image insists on, which a plain machine lacks.
func (s *Store) configure() error {
	s.system.BigFilesTemporaryDir = s.scratch.dir
	s.system.AuthFilePath = auth.GetDefaultAuthFile()
	s.system.DockerRegistryUserAgent = "slipway"

	attachments, err := s.scratch.write("registries.d/default.yaml", []byte("default-docker: {use-sigstore-attachments: true}\n"))
	if err != nil {
		return err
	}
	s.attachmentsDir = filepath.Dir(attachments)
	if s.options.PublicKey != "" {
		if s.keyPolicyPath, err = s.writeKeyPolicy(); err != nil {
			return err
		}
	}

	_, err = signature.DefaultPolicy(nil)
	if errors.Is(err, configfile.ErrConfigFileNotFound) {
		s.system.SignaturePolicyPath, err = s.scratch.write("policy.json", []byte(`{"default":[{"type":"insecureAcceptAnything"}]}`))
	}
	if err != nil {
		return err
	}
	return s.writeRegistriesConf()
}

// writeRegistriesConf keeps the machine's mirrors and credential helpers, sends short names to
// docker.io, and adds the user's exceptions from TLS.
func (s *Store) writeRegistriesConf() error {
	known, err := sysregistriesv2.GetRegistries(nil)
	if err != nil {
		return err
	}
	conf := sysregistriesv2.V2RegistriesConf{Registries: slices.Clone(known), UnqualifiedSearchRegistries: []string{"docker.io"}}
	if conf.CredentialHelpers, err = sysregistriesv2.CredentialHelpers(nil); err != nil {
		return err
	}
	for _, host := range s.options.InsecureRegistries {
		if named, err := reference.ParseNormalizedNamed(host + "/a/b"); err != nil || reference.Domain(named) != host {
			return fmt.Errorf("the insecure registry %q is not HOST or HOST:PORT", host)
		}
		i := slices.IndexFunc(conf.Registries, func(r sysregistriesv2.Registry) bool { return r.Prefix == host })
		if i < 0 {
			i = len(conf.Registries)
			conf.Registries = append(conf.Registries, sysregistriesv2.Registry{Prefix: host, Endpoint: sysregistriesv2.Endpoint{Location: host}})
		}
		conf.Registries[i].Insecure = true
	}
	var text bytes.Buffer
	if err := toml.NewEncoder(&text).Encode(conf); err != nil {
		return err
	}
	s.system.SystemRegistriesConfPath, err = s.scratch.write("registries.conf", text.Bytes())
	s.system.SystemRegistriesConfDirPath = filepath.Join(s.scratch.dir, "registries.conf.d")
	return err
}

// SystemWith is System with the credentials and TLS settings of one command, if there are any.
func (s *Store) SystemWith(command *types.SystemContext) *types.SystemContext {
	system := s.System()
	if command != nil {
		system.AuthFilePath, system.DockerAuthConfig = cmp.Or(command.AuthFilePath, system.AuthFilePath), command.DockerAuthConfig
		system.DockerCertPath, system.DockerInsecureSkipTLSVerify = command.DockerCertPath, command.DockerInsecureSkipTLSVerify
		system.SignaturePolicyPath = cmp.Or(command.SignaturePolicyPath, system.SignaturePolicyPath)
	}
	return system
}
