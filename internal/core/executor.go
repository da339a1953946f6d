package core

// Executor runs some of a communicator's collectives in place of the schedule engine. The engine
// calls it with the lock held.
type Executor interface {
	// Start is told of each collective in turn, except those that fail before they start, and reports
	// whether it takes this one: a choice on which ranks that agree on the call must agree. If so, it
	// must Finish it, and may Run schedules under its turn first.
	Start(x *Collective) bool

	// Abort says that a collective that it took has failed, here or elsewhere. It should Finish it
	// as soon as nothing can touch the buffers.
	Abort(x *Collective, err error)

	// Close follows the communicator's last collective.
	Close()
}

// equip gives a communicator that the program will use its executors, unless making it gave err.
// Their makers are called without the lock, on all ranks, and may run collectives on it.
func (c *Comm) equip(err error) (*Comm, error) {
	if c == nil || err != nil {
		return nil, err
	}
	e := c.engine
	for _, newExecutor := range e.executors {
		x, err := newExecutor(c)
		if err != nil {
			_ = c.Close()
			return nil, err
		}
		if x != nil {
			e.Enter()
			c.executors = append(c.executors, x)
			e.Leave()
		}
	}
	return c, nil
}
