package offload

// stagingBytes is the most that is quicker to copy through registered memory than to register.
const stagingBytes = 16 << 10

// memory is a collective's buffer, made reachable by the card.
type memory struct {
	user   []byte
	region *Region // of user itself, or of a copy if staged
	staged bool
}

// reach registers or stages a buffer.
func (l *lane) reach(buffer []byte, writable bool) (m memory, err error) {
	m = memory{user: buffer, staged: len(buffer) <= stagingBytes}
	switch spare := len(l.staging); {
	case !m.staged:
		m.region, err = l.device.register(buffer, writable)
		return m, err
	case spare > 0:
		m.region, l.staging = l.staging[spare-1], l.staging[:spare-1]
	default:
		if m.region, err = l.device.Register(make([]byte, stagingBytes)); err != nil {
			return m, err
		}
		l.regions = append(l.regions, m.region)
	}
	copy(m.region.data, buffer)
	return m, nil
}

// list is one run of a plan on a lane.
type list struct {
	lane *lane
	plan *plan
	memory
	numbers []uint64 // each arrival's place among the messages of its inlet
	goals   []goal   // the first is the master's last completion, which implies the others
}

// goal is a number of successful completions.
type goal struct {
	side  *Side
	count uint64
}

// aim raises the list's goal for a side.
func (t *list) aim(side *Side, count uint64) {
	for i := range t.goals {
		if t.goals[i].side == side {
			t.goals[i].count = count
			return
		}
	}
	t.goals = append(t.goals, goal{side, count})
}

// start makes t a run of p, and adds its tasks to the lane's backlogs.
func (t *list) start(l *lane, p *plan, m memory) {
	*t = list{lane: l, plan: p, memory: m, numbers: t.numbers[:0], goals: append(t.goals[:0], goal{side: l.master.Sends()})}
	t.postReceives()
	for _, a := range p.script {
		switch a.verb {
		case send:
			t.send(a)
		case await:
			t.wait(t.inlet(a.arrival).queue.Receives(), t.numbers[a.arrival]+1)
		case place:
			loop := l.loop.queue
			l.script.add(Receive(loop, t.region, p.arrivals[a.arrival].of(t.region.data)))
			t.release(&l.loop, t.inlet(a.arrival).slots, t.slot(a.arrival))
			t.wait(loop.Receives(), l.loop.sent)
		}
	}
	// The list ends when its sends have been acknowledged too.
	for _, g := range t.goals[1:] {
		if g.side == g.side.queue.Sends() {
			l.command(Wait(l.master, g.side, g.count))
		}
	}
	l.command(Wait(l.master, l.master.Sends(), 0).Signaled())
	t.goals[0].count = l.signals
}

func (t *list) inlet(arrival int) *inlet {
	a := &t.plan.arrivals[arrival]
	return &t.lane.inlets[a.peer][a.protocol]
}

func (t *list) slot(arrival int) []byte {
	return t.inlet(arrival).slot(t.numbers[arrival])[:t.plan.arrivals[arrival].length]
}

// postReceives numbers the arrivals, and posts the zero-copy ones with their ready messages.
func (t *list) postReceives() {
	for i, a := range t.plan.arrivals {
		in := t.inlet(i)
		t.numbers = append(t.numbers, in.expected)
		in.expected++
		if a.protocol == zeroCopy {
			in.backlog.add(Receive(in.queue, t.region, a.of(t.region.data)))
			if a.closesBatch {
				in.backlog.add(Send(in.queue, nil, nil).Signaled())
			}
		}
	}
}

// send waits for leave to send, if it must, and sends.
func (t *list) send(a action) {
	out := &t.lane.outlets[a.peer][a.protocol]
	// Credit n frees the slots of the messages from slotCount+(n-1)*slotsPerGift on.
	if a.opensBatch || a.protocol == eager && out.sent == slotCount+out.grants*slotsPerGift {
		out.grants++
		t.lane.script.add(Receive(out.queue, nil, nil))
		t.wait(out.queue.Receives(), out.grants)
	}
	if a.arrival < 0 {
		t.release(out, t.region, a.span.of(t.region.data))
		return
	}
	within := span{a.span.offset - t.plan.arrivals[a.arrival].offset, a.span.length}
	t.release(out, t.inlet(a.arrival).slots, within.of(t.slot(a.arrival)))
}

func (t *list) release(out *outlet, region *Region, data []byte) {
	out.sent++
	t.lane.script.add(Send(out.queue, region, data).Signaled())
	t.lane.command(Enable(t.lane.master, out.queue.Sends(), out.sent))
	t.aim(out.queue.Sends(), out.sent)
}

func (t *list) wait(side *Side, count uint64) {
	t.lane.command(Wait(t.lane.master, side, count))
	t.aim(side, count)
}

// command adds a task of the master, and signals enough of them to keep room coming back.
func (l *lane) command(t Task) {
	if l.unsignaled++; t.signaled || l.unsignaled == 2*l.depth {
		t.signaled, l.unsignaled = true, 0
		l.signals++
	}
	l.script.add(t)
}

// ended reports whether the list has run, or else why it cannot. It checks every side, because a
// failure passes a Wait too. If neither, the lane's wake hears when the list ends.
func (t *list) ended() (bool, error) {
	ended, wake := true, t.lane.wake
	for _, g := range t.goals {
		reached, err := g.side.reached(g.count, wake)
		if err != nil {
			return false, err
		}
		if !reached {
			ended, wake = false, nil
		}
	}
	return ended, nil
}

// finish brings what an ended list received to the user's buffer, and frees its slots and memory.
// Lists finish in order.
func (t *list) finish() error {
	for i, a := range t.plan.arrivals {
		switch {
		case !a.placed:
			copy(a.of(t.user), t.slot(i))
		case t.staged:
			copy(a.of(t.user), a.of(t.region.data))
		}
		if a.protocol == eager {
			in := t.inlet(i)
			in.backlog.add(Receive(in.queue, in.slots, in.slot(in.freed)))
			if in.freed++; in.freed%slotsPerGift == 0 {
				in.backlog.add(Send(in.queue, nil, nil).Signaled())
			}
		}
	}
	return t.drop()
}

// drop frees the memory of a list that has ended, or whose lane is closed.
func (t *list) drop() (err error) {
	switch {
	case t.plan == nil:
	case t.staged:
		t.lane.staging = append(t.lane.staging, t.region)
	default:
		err = t.region.Close()
	}
	t.lane, t.plan, t.memory = nil, nil, memory{}
	return err
}
