package offload

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const (
	selfTestLimit = 5 * time.Second
	selfTestHold  = 20 * time.Millisecond // thousands of times what a looped-back send takes
)

// SelfTest checks, within five seconds and with no traffic beyond the port, that the executor holds a
// gated send back, releases it when the awaited completion comes, reads its data only then, and
// releases no more than it was told to.
func (d *Device) SelfTest() error {
	ctx, cancel := context.WithTimeoutCause(context.Background(), selfTestLimit, fmt.Errorf("nothing happened in %v", selfTestLimit))
	defer cancel()
	own := holdings{device: d}
	if err := errors.Join(selfTest(ctx, &own), own.close()); err != nil {
		return fmt.Errorf("offload: the self-test failed: %w", err)
	}
	return nil
}

func selfTest(ctx context.Context, own *holdings) error {
	memory := []byte("stale" + "....." + ".....")
	out, first, second := memory[:5], memory[5:10], memory[10:]
	region := own.register(memory)
	trigger := own.loopback(QueueConfig{})
	gated := own.loopback(QueueConfig{ManagedSends: true})
	master := own.loopback(QueueConfig{Master: true})
	if own.err != nil {
		return own.err
	}
	stays := func(count uint64) (bool, error) {
		time.Sleep(selfTestHold)
		arrived, err := gated.Receives().Poll()
		_, masterErr := master.Sends().Poll()
		return arrived == count, errors.Join(err, masterErr)
	}

	_, err := own.device.Post(ctx,
		Receive(trigger, nil, nil),
		Receive(gated, region, first), Receive(gated, region, second),
		Send(gated, region, out).Signaled(), Send(gated, region, out).Signaled(),
		Wait(master, trigger.Receives(), 1), Enable(master, gated.Sends(), 1).Signaled())
	if err != nil {
		return err
	}
	if held, err := stays(0); err != nil {
		return fmt.Errorf("the card refused the list: %w", err)
	} else if !held {
		return errors.New("a gated send was not held back")
	}

	copy(out, "fresh")
	if _, err := own.device.Post(ctx, Send(trigger, nil, nil).Signaled()); err != nil {
		return err
	}
	for _, stage := range []struct {
		side    *Side
		failure string
	}{
		{trigger.Sends(), "an ordinary send did not complete"},
		{master.Sends(), "the wait did not pass"},
		{gated.Sends(), "the gated send was not released"},
		{gated.Receives(), "the gated send did not arrive"},
	} {
		if err := stage.side.Await(ctx, 1); err != nil {
			return fmt.Errorf("%s: %w", stage.failure, err)
		}
	}
	if string(first) != "fresh" {
		return fmt.Errorf("the gated send carried %q, not the data as it was on release", first)
	}
	if held, err := stays(1); err != nil || held {
		return err
	}
	return errors.New("enabling one send released two")
}
