//! Waiting for one request to be paid.

use std::collections::HashSet;
use std::time::Duration;

use earnest_wallet::{RequestState, State};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::{PaymentListener, PaymentRequest};
use crate::{Error, ErrorCode, Home, Operation, Result};

/// The request is read this often, as another process may collect its payment or cancel it.
const LOOK_EVERY: Duration = Duration::from_millis(200);
const TEND_EVERY: Duration = Duration::from_secs(10);
/// How long the payer is given to hear that it has paid.
const LAST_ANSWER: Duration = Duration::from_secs(2);

impl Home {
    /// Waits until a request is paid, and tells of each payment that has come and has not paid it. A request with a
    /// URL needs the listener behind that URL.
    pub async fn await_payment(
        &self,
        id: &str,
        listener: Option<PaymentListener>,
        tell: impl Fn(&Operation),
    ) -> Result<PaymentRequest> {
        let request = self.payment_request(id)?;
        let wallet = self.wallet()?;
        if request.state == RequestState::Open && listener.is_some() != request.terms.url.is_some() {
            let needs = if listener.is_some() { "Nostr, and needs no" } else { "HTTP, and needs an" };
            return Err(Error::usage(format!("this request is paid by {needs} address to listen on")));
        }
        let stop = CancellationToken::new();
        let is_by_http = listener.is_some();
        let collecting = AbortOnDropHandle::new(match listener {
            Some(listener) => tokio::spawn(listener.serve(wallet.clone(), request.id.clone(), stop.clone())),
            None => tokio::spawn(self.keep_collecting_payments()?),
        });
        let tending = async {
            loop {
                // A payment whose mint was down, or whose swap was not answered, goes on from here.
                if let Err(error) = wallet.tend().await {
                    return Error::from(error);
                }
                sleep(TEND_EVERY).await;
            }
        };
        let closed = tokio::select! {
            closed = self.until_closed(&request.id, tell) => closed?,
            error = tending => return Err(error),
        };
        if is_by_http {
            stop.cancel();
            timeout(LAST_ANSWER, collecting).await.ok();
        }
        if closed.state != RequestState::Paid {
            return Err(Error::new(ErrorCode::RequestClosed, "the payment request has been cancelled"));
        }
        Ok(closed)
    }

    async fn until_closed(&self, id: &str, tell: impl Fn(&Operation)) -> Result<PaymentRequest> {
        let mut told = HashSet::new();
        loop {
            let request = self.payment_request(id)?;
            if request.state != RequestState::Open {
                return Ok(request);
            }
            for payment in &request.payments {
                let is_under_way =
                    payment.state == State::Executing || payment.deferred_reason == Some(crate::DeferredReason::Queued);
                // The request and its payments are read apart, so this one may have paid it in between.
                if !is_under_way && told.insert(payment.id) && self.wallet()?.request(id)?.state == RequestState::Open {
                    tell(payment);
                }
            }
            sleep(LOOK_EVERY).await;
        }
    }
}
