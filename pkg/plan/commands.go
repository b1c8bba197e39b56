package plan

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"slipway/pkg/contract"
	"slipway/pkg/graph"
	"slipway/pkg/guest"
	"slipway/pkg/node"
	"slipway/pkg/state"
	"slipway/pkg/tree"
)

// runImages runs each image's commands, in the spec's order.
func (p *planner) runImages() {
	// An application that lists nodes must see all of them; a host that has failed holds nothing up.
	hosts := p.gather("hosts", slices.Concat(
		each(p.present(), func(m *member) graph.ID { return m.registered }),
		each(p.presentMasters(), func(m *member) graph.ID { return m.stocked }),
	))
	p.installed = p.all("", "ready", p.leader.serving, p.leader.registered, p.leader.stocked, p.addons, p.rolled, p.installed, hosts)
	for _, image := range p.Images {
		if image.Kind() == contract.Application {
			p.runApplication(image)
		} else {
			p.runOnHosts(image)
		}
	}
}

// commands are an image's shell lines, and the same as they were written, which hold no variable's value.
func (p *planner) commands(image *Image, content Content, env map[string]string) (lines, shown []string) {
	override := image.Image.Command
	if override == nil && image == p.Images[0] {
		override = p.Spec.Command
	}
	lines, err := guest.Commands(content.Image, override, env)
	if err != nil {
		p.refuse("", err.Error(), "")
	}
	return lines, guest.Elements(content.Image, override)
}

// attempt decides whether an image's commands run, and from which one on.
func (p *planner) attempt(image *Image, inputs tree.Digest, again bool) (attempt state.Attempt, resumed, due bool) {
	attempt = state.Attempt{Revision: image.Revision, Key: string(digestOf([]any{inputs, p.State.Serial}))}
	attempt.Revision.Inputs = inputs
	was := p.State.Image(image.Repository())
	switch {
	case was == nil:
		return attempt, false, true
	case was.Attempt != nil && p.namesImage(was.Repository):
		if resumed = was.Attempt.Revision.Inputs == inputs; resumed {
			attempt.Key, attempt.Next = was.Attempt.Key, was.Attempt.Next
		}
		return attempt, resumed, true
	case was.Attempt != nil:
		p.note("%s has not been installed to the end: run it again, or uninstall it", was.Attempt.Revision.Image.Ref)
		return attempt, false, false
	}
	return attempt, false, p.namesImage(was.Repository) && (was.Current.Inputs != inputs || again || p.Again)
}

func (p *planner) begin(image *Image, attempt state.Attempt, needs ...graph.ID) graph.ID {
	repository, kind := image.Repository(), image.Kind()
	return p.add("", "begin-"+slug(repository), "", nil, needs...).durably().check().
		records(func(s *state.State) { s.Begin(repository, kind, attempt) }).ID
}

// guestJob is one command. Its line goes through the environment, since it may hold a secret's value.
func (p *planner) guestJob(image *Image, index int, key, line, dir string, env map[string]string) node.Job {
	return node.Job{
		Name: "image/" + slug(image.Repository()) + "/" + strconv.Itoa(index), Key: key, Callback: true,
		Command: node.Command{
			Argv: []string{"bash", "-c", `set -- "$SLIPWAY_COMMAND"; unset SLIPWAY_COMMAND; eval "set --; $1"`},
			Dir:  dir, Env: append(p.environ(env), "SLIPWAY_COMMAND="+line),
		},
	}
}

// skipped reports whether the operator has asked to pass over this job, which failed.
func (p *planner) skipped(m *member, job node.Job) bool {
	entry := m.Facts.Job(job.Name)
	return p.SkipFailed && entry.Key == job.Key && (entry.State == node.Failed || entry.State == node.Interrupted)
}

// runOnHosts runs a rootfs's or a patch's commands on each host that has not run them with these inputs.
func (p *planner) runOnHosts(image *Image) {
	repository := image.Repository()
	attempt, _, due := p.attempt(image, digestOf([]any{image.Content[p.masters()[0].now.Arch].ID, image.Image, image.Env, image.some().ConfigDigest()}), false)
	begun := p.installed
	if due {
		// The rootfs is on record from the start, so that an unfinished cluster can be grown, reset or resumed.
		begun = p.begin(image, attempt)
	}
	var ends []graph.ID
	for _, m := range p.present() {
		content, env := image.Content[m.now.Arch], patchVariables(image, m)
		lines, shown := p.commands(image, content, env)
		inputs := digestOf([]any{content.ID, content.ConfigDigest(), variables(image, content, m.spec), shown})
		again := p.Again && p.namesImage(repository)
		if len(lines) == 0 || m.was.Ran[repository] == inputs && !again || !m.joining() && !p.namesImage(repository) {
			continue
		}
		key := inputs
		if due {
			key = digestOf([]any{inputs, attempt.Key})
		}
		last := []graph.ID{begun, p.installed, m.placed, m.registered, m.done}
		for i, line := range lines {
			job := p.guestJob(image, i, string(key), line, p.layout.Rootfs(), env)
			if !p.skipped(m, job) {
				last = []graph.ID{p.add(m.address(), job.Name, image.Image.Ref+": "+shown[i], Job{Job: job}, last...).ID}
			}
		}
		ends = append(ends, p.add(m.address(), "ran-"+slug(repository), "", nil, last...).check().
			recordsHost(m, func(h *state.Host) { h.Ran = with(h.Ran, repository, inputs) }).ID)
	}
	if !due && ends == nil {
		return
	}
	end := p.add("", "end-"+slug(repository), "record "+image.Image.Ref, nil, append(ends, begun, p.installed)...)
	if end.Check = !due; due {
		end.records(func(s *state.State) { s.Image(repository).Finish() })
	}
	p.installed = end.ID
}

// runApplication runs an application's commands on the leader, if they are due, and mends what it has lost.
func (p *planner) runApplication(image *Image) {
	m, repository := p.leader, image.Repository()
	content := image.Content[m.now.Arch]
	// The first master's variables count whichever leads, so that its being off changes nothing.
	env := variables(image, content, p.masters()[0].spec)
	lines, shown := p.commands(image, content, env)
	lost := p.lost(repository)
	attempt, resumed, due := p.attempt(image, digestOf([]any{image.Content[p.masters()[0].now.Arch].ID, env, content.ConfigDigest(), shown}), lost.NeedsCommands)
	if !due {
		if len(lost.Objects) > 0 && p.namesImage(repository) {
			p.installed = p.add("", "mend-"+slug(repository), fmt.Sprintf("%s: restore %s", image.Image.Ref, strings.Join(lost.Objects, ", ")), Mend{Repository: repository}, p.installed).ID
		}
		p.shareTools(image, false)
		return
	}
	if lost.NeedsCommands {
		p.note("%s runs again, because it has lost %s", image.Image.Ref, strings.Join(lost.Objects, ", "))
	}
	files, err := content.Render(env)
	if err != nil {
		p.refuse("", err.Error(), "")
	}
	files = files.Without("registry")
	dir, list := p.layout.workdir(repository), p.layout.application(repository)+"/programs"
	var sent graph.ID
	// Commands that have already run may have changed these files for those that follow.
	if !resumed || m.Facts.Placed[dir] != files.Digest() {
		sent = p.add(m.address(), "send-"+slug(repository), "send "+image.Image.Ref, p.send(m, dir, files, restPriority), m.claimed, m.cleared).ID
	}
	last := p.begin(image, attempt, p.installed, sent)
	first := Sequence{ListTools{Path: list, Key: attempt.Key}}
	for i := attempt.Next; i < len(lines); i++ {
		job := p.guestJob(image, i, attempt.Key, lines[i], dir, env)
		if p.skipped(m, job) {
			p.note("%s: the failed command is skipped: %s", image.Image.Ref, shown[i])
			continue
		}
		job.RecordAPI = &node.RecordAPI{Kubeconfig: AdminConf, ServingCert: PKIDir + "/apiserver.crt", ServingKey: PKIDir + "/apiserver.key"}
		was := p.State.Image(repository)
		repeat := first != nil && was != nil && was.Attempt != nil && m.Facts.Job(job.Name).State != node.Running
		do := Sequence{first, Guest{Job: job, Repository: repository, Repeat: repeat}}
		last = p.add(m.address(), job.Name, image.Image.Ref+": "+shown[i], do, last).
			records(func(s *state.State) { s.Image(repository).Attempt.Next = i + 1 }).ID
		first = nil
	}
	p.installed = p.add(m.address(), "end-"+slug(repository), "record "+image.Image.Ref, Inventory{Repository: repository, ToolList: list, Files: files}, last).
		records(func(s *state.State) { s.Image(repository).Finish() }).ID
	p.shareTools(image, true)
}

func (p *planner) lost(repository string) Lost {
	if p.Cluster == nil {
		return Lost{}
	}
	return p.Cluster.Lost[repository]
}

// shareTools gives every master the programs that an application put on one.
func (p *planner) shareTools(image *Image, fresh bool) {
	was := p.State.Image(image.Repository())
	for _, m := range p.presentMasters() {
		lacking := was != nil && slices.ContainsFunc(was.Tools, func(t state.Tool) bool { return m.Facts.Files[t.Path] != t.Digest })
		if fresh && m == p.leader || !fresh && !lacking {
			continue
		}
		copied := p.add(m.address(), "tools-"+slug(image.Repository()), "copy the programs of "+image.Image.Ref,
			CopyTools{Repository: image.Repository(), Files: image.Content[m.now.Arch].Static()}, m.claimed, p.installed).ID
		if m == p.leader {
			p.installed = copied
		}
	}
}
