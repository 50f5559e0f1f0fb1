//! Paying someone's payment request. Where it goes is checked before its token is made, as a locked one cannot come back.

use cashu::PaymentRequest as TheirRequest;
use earnest_node::IdempotentCall;
use earnest_wallet::{CurrencyUnit, FeeBound, RequestOrder, parse_mint_url};

use super::delivery::{Route, payee_of};
use crate::wallet::pay::PlannedWay;
use crate::wallet::spend::unit;
use crate::{Error, ErrorCode, Home, NewPayment, Operation, PaymentPreview, PlannedPayment, Result, printable};

/// A payment of a request, with the ways to deliver it.
pub(in crate::wallet) struct RequestPayment {
    order: RequestOrder,
    routes: Vec<Route>,
}

impl Home {
    pub(in crate::wallet) async fn plan_request_payment(
        &self,
        request: TheirRequest,
        new: &NewPayment,
    ) -> Result<PlannedPayment> {
        let mut payment = self.prepare_request_payment(request, new).await?;
        let price = self.wallet()?.price_request(&payment.order).await?;
        let again = price.earlier.map(|id| format!("the token of operation {id} again, ")).unwrap_or_default();
        let RequestOrder { unit, amount, .. } = &payment.order;
        let mut preview = PaymentPreview::new(&price.mint, unit, *amount, price.fee).within(new.max_fee)?;
        preview.description = Some(again + &payment.describe());
        preview.resend = price.earlier;
        payment.order.resend = price.earlier;
        payment.order.mint = Some(price.mint);
        payment.order.max_fee = Some(FeeBound(price.fee));
        Ok(PlannedPayment { preview, way: PlannedWay::Request(payment.into()) })
    }

    pub(in crate::wallet) async fn pay_request(
        &self,
        request: TheirRequest,
        new: &NewPayment,
        idempotency_key: Option<String>,
    ) -> Result<Operation> {
        let mut payment = self.prepare_request_payment(request, new).await?;
        if let Some(key) = idempotency_key {
            let call = IdempotentCall::new(key, &("pay", new))?;
            // The wallet keeps what was decided. This only ties the key to the body.
            self.node_for_money()?.store().decide_once(&call, String::from("request"))?;
            payment.order.idempotency_key = Some(call.wallet_key());
        }
        self.make_and_deliver(&payment).await
    }

    pub(in crate::wallet) async fn make_and_deliver(&self, payment: &RequestPayment) -> Result<Operation> {
        let send = self
            .wallet()?
            .pay_request(&payment.order, |payload| self.deliver_payload(&payment.routes, payload))
            .await?;
        Ok(if payment.routes.is_empty() { Operation::in_full(send) } else { Operation::listed(send) })
    }

    async fn prepare_request_payment(&self, request: TheirRequest, new: &NewPayment) -> Result<RequestPayment> {
        let unit = unit(new.unit.as_deref())?;
        let asked_unit = request.unit.clone().or(request.amount.and(Some(CurrencyUnit::Sat)));
        if let Some(asked) = asked_unit.filter(|asked| *asked != unit) {
            let asked = printable(&asked.to_string(), 20);
            return Err(Error::usage(format!("the request is in {asked}; name that unit to pay it")));
        }
        if new.all {
            return Err(Error::usage("a payment request is paid with an amount, and not with `all`"));
        }
        let amount = match (request.amount.map(u64::from).filter(|amount| *amount > 0), new.amount) {
            (Some(own), Some(chosen)) if own != chosen => {
                return Err(Error::usage(format!("the request names its own amount, {own} {unit}")));
            }
            (Some(amount), _) | (None, Some(amount)) => amount,
            (None, None) => return Err(Error::new(ErrorCode::AmountNeeded, "the request names no amount")),
        };
        let mint = new.mint.as_deref().map(parse_mint_url).transpose()?;
        let routes = self.delivery_routes(&request.transports).await?;
        let payees = request.transports.iter().map(payee_of).collect();
        let max_fee = new.max_fee.map(FeeBound);
        let order =
            RequestOrder { request, payees, amount, unit, mint, max_fee, resend: new.resend, idempotency_key: None };
        Ok(RequestPayment { order, routes })
    }
}

impl RequestPayment {
    /// What we know comes first, so that the payee's own words cannot push it out of sight.
    fn describe(&self) -> String {
        let mut text = self.routes.first().map_or("a token to hand over".into(), Route::name);
        if self.order.request.nut10.is_some() {
            text += ", locked so that you cannot take it back";
        }
        text + &self.order.description().map(|words| format!(": {words}")).unwrap_or_default()
    }
}
