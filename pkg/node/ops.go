package node

import (
	"io/fs"

	"slipway/pkg/tree"
)

// Op names an operation of the helper, and ties its request to its result.
// The operator always runs the helper that it carries, so the protocol needs no version.
type Op[Req, Res any] string

// None is an empty request or result.
type None struct{}

// The operations that change nothing.
const (
	OpFacts     Op[Query, Facts]                = "facts"
	OpRuntime   Op[None, Runtime]               = "runtime"
	OpReadFiles Op[[]string, map[string][]byte] = "read-files"
	OpDrift     Op[string, []string]            = "drift"
	OpManifest  Op[string, tree.Tree]           = "manifest"
	OpMissing   Op[Placement, []Gap]            = "missing"
	OpDial      Op[string, None]                = "dial"
	OpListen    Op[[]string, []string]          = "listen"
	OpUnlisten  Op[None, None]                  = "unlisten"
	OpProbe     Op[[]string, map[string]string] = "probe"
	OpAwaitTCP  Op[string, None]                = "await-tcp"
	OpAwaitFile Op[string, None]                = "await-file"
	OpCopyOut   Op[string, None]                = "copy-out"
	OpStream    Op[string, None]                = "stream"
)

// The operations that change a host.
const (
	OpLock        Op[LockRequest, None]       = "lock"
	OpRun         Op[Command, None]           = "run"
	OpRunJob      Op[JobRequest, JobEntry]    = "run-job"
	OpAwaitJobs   Op[None, []JobEntry]        = "await-jobs"
	OpForgetJobs  Op[string, None]            = "forget-jobs"
	OpFlush       Op[None, None]              = "flush"
	OpClaim       Op[Claim, None]             = "claim"
	OpWriteFiles  Op[[]File, []string]        = "write-files"
	OpRemoveFiles Op[[]string, None]          = "remove-files"
	OpPreserve    Op[[]string, None]          = "preserve"
	OpSetAside    Op[string, None]            = "set-aside"
	OpSetHosts    Op[map[string]string, None] = "set-hosts"
	OpInstallSelf Op[string, bool]            = "install-self"
	OpCopyIn      Op[string, None]            = "copy-in"
	OpStopPods    Op[None, None]              = "stop-pods"
	OpRelease     Op[Release, None]           = "release"
	OpPlace       Op[Placement, []Gap]        = "place"
	OpRemoveDir   Op[string, None]            = "remove-dir"
	OpPrune       Op[None, int64]             = "prune"
	OpUpload      Op[[]Gap, None]             = "upload"
	OpServeRelay  Op[RelayListener, string]   = "serve-relay"
	OpPull        Op[Pull, None]              = "pull"
)

// OpCallback goes the other way, from a job to the operator. Its result is an exit status.
const OpCallback Op[CallbackRequest, int] = "callback"

// LockRequest takes the lock. The same Token takes it back from a helper whose connection stalled.
type LockRequest struct {
	Holder
	Token string `json:"token"`
}

// JobRequest runs or follows a job. Attempt is the same when a call is repeated, so that the
// job is not; Seen is how much of its output has already arrived.
type JobRequest struct {
	Job
	Attempt string `json:"attempt"`
	Seen    int64  `json:"seen"`
}

// Placement is the content that a folder should have.
type Placement struct {
	Dir   string    `json:"dir"`
	Files tree.Tree `json:"files"`
	// Mode is given to the folder itself, if Slipway made it.
	Mode fs.FileMode `json:"mode"`
	// Inline is content that must stay out of the blob store.
	Inline map[tree.Digest][]byte `json:"inline,omitempty"`
}

// Gap is a blob that a host lacks from Offset on.
type Gap struct {
	Digest tree.Digest `json:"digest"`
	Size   int64       `json:"size"`
	Offset int64       `json:"offset,omitempty"`
}

// RelayIdentity is the certificate and key, in DER, that the hosts of one run share.
type RelayIdentity struct {
	Cert []byte `json:"cert"`
	Key  []byte `json:"key"`
}

// RelayListener makes a host serve its blobs at IP.
type RelayListener struct {
	RelayIdentity
	IP string `json:"ip"`
}

// Pull fills Gaps from the relay at Address.
type Pull struct {
	RelayIdentity
	Address string `json:"address"`
	Gaps    []Gap  `json:"gaps"`
}
