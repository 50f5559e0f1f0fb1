//! `wallet request` and `wallet requests`.

use std::net::SocketAddr;

use earnest_app::{
    Home, NewPaymentRequest, Operation, OperationState, PaymentListener, PaymentRequest, RequestState, Scannable,
    printable,
};

use super::operations;
use crate::input;
use crate::output::{self, Outcome, Output};

#[derive(clap::Args)]
pub struct Request {
    /// How much to get, after the mint's fee
    #[arg(value_name = "SATS")]
    amount: u64,
    /// What the payer is shown
    #[arg(long, value_name = "TEXT")]
    description: Option<String>,
    /// A trusted mint whose ecash you take; repeat for several [default: all]
    #[arg(long, value_name = "URL")]
    mint: Vec<String>,
    /// Take the payment by HTTP on this address, and not by Nostr
    #[arg(long, value_name = "ADDR", value_parser = input::listen_address)]
    listen: Option<SocketAddr>,
    /// The public https:// URL at which payers reach that address
    #[arg(long, value_name = "URL", requires = "listen")]
    url: Option<String>,
    /// Show the request and stop; `earnest recover` or `earnest serve` collects its payment
    #[arg(long, conflicts_with = "listen")]
    no_wait: bool,
}

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Requests {
    #[command(subcommand)]
    action: Option<Action>,
    /// How many to list at most [default: 50 on a terminal's screen, all with --json]
    #[arg(long, value_name = "COUNT")]
    limit: Option<usize>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show one request, with the payments that came for it
    Show {
        /// From `wallet requests`
        id: String,
    },
    /// Wait until a request is paid
    Wait {
        /// From `wallet requests`
        id: String,
        /// For a request that is paid by HTTP, the address behind its URL
        #[arg(long, value_name = "ADDR", value_parser = input::listen_address)]
        listen: Option<SocketAddr>,
    },
    /// Close a request; what still comes for it by Nostr is kept as ordinary money
    Cancel {
        /// From `wallet requests`
        id: String,
    },
}

impl Request {
    pub async fn run(self, home: &Home, output: Output) -> Outcome {
        let listener = bind(self.listen).await?;
        // Only on the loopback network is a payer allowed to dial the address itself.
        let url = self.url.or(listener.as_ref().map(|listener| format!("http://{}", listener.address)));
        let new = NewPaymentRequest { amount: self.amount, description: self.description, mints: self.mint, url };
        let request = home.request_payment(new)?;
        let id = &request.id;
        crate::qr::offer(Some(Scannable::Still(request.terms.text.clone())), output);
        if self.no_wait {
            let next_step = format!("`earnest wallet requests show {id}` prints the request again");
            return output.hand_over(&request, || request.terms.text.clone(), &next_step);
        }
        output.show_event("requested", &request, || request.terms.text.clone());
        output.note(&match &listener {
            Some(PaymentListener { address, .. }) => {
                format!("Waiting. If you stop this, go on with `earnest wallet requests wait {id} --listen {address}`.")
            }
            None => "Waiting. If you stop this, `earnest recover` collects the payment later.".into(),
        });
        wait(id, listener, home, output).await
    }
}

impl Requests {
    pub async fn run(self, home: &Home, output: Output) -> Outcome {
        match self.action {
            None => {
                let list = home.payment_requests(self.limit.unwrap_or(if output.json { usize::MAX } else { 50 }))?;
                let none = "No payment has been requested.";
                output.succeed(&list, || if list.requests.is_empty() { none.into() } else { table(&list.requests) })
            }
            Some(Action::Show { id }) => {
                let request = home.payment_request(&id)?;
                if request.state == RequestState::Open {
                    crate::qr::offer(Some(Scannable::Still(request.terms.text.clone())), output);
                }
                output.succeed(&request, || describe(&request))
            }
            Some(Action::Wait { id, listen }) => wait(&id, bind(listen).await?, home, output).await,
            Some(Action::Cancel { id }) => {
                let request = home.cancel_payment_request(&id)?;
                output.succeed(&request, || format!("Request {} is cancelled.", request.id))
            }
        }
    }
}

async fn bind(address: Option<SocketAddr>) -> earnest_app::Result<Option<PaymentListener>> {
    match address {
        Some(address) => PaymentListener::bind(address).await.map(Some),
        None => Ok(None),
    }
}

async fn wait(id: &str, listener: Option<PaymentListener>, home: &Home, output: Output) -> Outcome {
    let tell = |payment: &Operation| output.show_event("payment", payment, || describe_other_payment(payment));
    let request = home.await_payment(id, listener, tell).await?;
    let paying = request.payments.iter().find(|payment| Some(payment.id) == request.paid_by);
    let sats = paying.map_or(request.terms.amount, |payment| (payment.amount - payment.fee).to_u64());
    output.show_event("paid", &request, || format!("Received {sats} sat."));
    Ok(output::status(true))
}

fn describe_other_payment(payment: &Operation) -> String {
    let amount = format!("{} {}", payment.amount - payment.fee, printable(&payment.unit.to_string(), 20));
    let fate = match payment.state {
        OperationState::Finalized => "It is kept, but is too little or of another mint or unit".into(),
        _ => format!("It is {}", operations::state(payment)),
    };
    format!("A payment of {amount} came, as operation {}. {fate}. The request is still open.", payment.id)
}

fn describe(request: &PaymentRequest) -> String {
    let mut parts = vec![table(std::slice::from_ref(request))];
    if !request.payments.is_empty() {
        parts.push(operations::table(&request.payments));
    }
    if request.state == RequestState::Open {
        parts.push(request.terms.text.clone());
    }
    parts.join("\n\n")
}

fn table(requests: &[PaymentRequest]) -> String {
    let row = |request: &PaymentRequest| {
        [
            request.id.clone(),
            output::utc(request.created_at),
            request.terms.amount.to_string(),
            request.state.to_string(),
            request.paid_by.map(|id| id.to_string()).unwrap_or_default(),
            request.terms.description.clone().unwrap_or_default(),
        ]
    };
    output::table(["ID", "MADE", "SATS", "STATE", "OPERATION", "DESCRIPTION"], requests.iter().map(row))
}
