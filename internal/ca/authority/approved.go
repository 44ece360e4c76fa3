package authority

// holdToPlan refuses every change that the batch's saved plan does not have. The directory
// records that the plan has changed it, so that an interrupted run can be finished.
func (r *signing) holdToPlan() error {
	if r.Approved == nil {
		return nil
	}
	if err := r.Approved.Allow("", r.store.Changes); err != nil {
		return err
	}
	for _, m := range r.Hosts {
		if err := r.Approved.Allow(m.Host.ID, m.plan.Changes()); err != nil && m.Selected && len(m.plan.Obstacles) == 0 {
			return err
		}
	}
	if len(r.store.Changes) > 0 {
		r.store.State.Plan = r.Approved.Stamp(r.view.Generation)
	}
	return nil
}
