// @ts-check
// The console. Data from the node is inserted into the page as text nodes, never as markup.
'use strict';

/** @typedef {[timestamp: number, depth: number, arrivals: number]} Sample */
/** @typedef {{name: string, depth: number, arrivals: number, age_ms: number, history: Sample[],
 *             destination?: string, trouble?: string | null}} Queue */
/** @typedef {{name: string, schedule: string, state: string, last_success: string | null,
 *             last_failure: string | null, last_error: string | null}} Job */
/** @typedef {{id: string, state: string, place: string, reason: string, age_ms: number}} UnresolvedTransaction */
/** @typedef {{node: string, now: number, healthy: boolean, problems: string[], queues: Queue[], jobs: Job[],
 *             peers: {name: string, url: string}[], unsettled: UnresolvedTransaction[]}} NodeStatus */
/** @typedef {{id: string, subject: string, priority: number, attempts: number, sent_at: string,
 *             headers: Record<string, string>, body?: string, body_base64?: string}} Message */
/** @typedef {Node | string} Content */

const REFRESH_MS = 1000;
const PLOT_MS = 300000;
const MAX_MESSAGES = 50;
const MAX_BODY_CHARACTERS = 10000;
const DEAD_LETTER_QUEUES = ['dead-xact', 'dead-letter'];

/** @type {NodeStatus | null} */
let lastStatus = null;
let renderedDeadLetterState = '';
let isDisconnected = false;

/** @param {string} id */
const getElement = (id) => /** @type {HTMLInputElement} */ (document.getElementById(id));

/** @param {string} tag @param {string} className @param {...Content} children */
function createElement(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children);
  return element;
}

/** @param {string} text @param {boolean} [isError] */
function showNotice(text, isError = false) {
  getElement('notice').textContent = text;
  getElement('notice').className = isError ? 'bad' : 'good';
}

/** @param {() => Promise<void>} task */
const runWithErrorNotice = (task) => task().catch((/** @type {Error} */ error) => showNotice(error.message, true));

/** @param {string} path @param {string} [method] @returns {Promise<any>} */
async function sendRequest(path, method = 'GET') {
  const response = await fetch(`v1/${path}`, {
    method,
    headers: {Authorization: `Bearer ${sessionStorage.getItem('token')}`},
    signal: method === 'GET' ? AbortSignal.timeout(15000) : null,
  }).catch(() => { throw new Error('The node does not respond. The displayed data may be stale.'); });
  const reply = await response.json().catch(() => ({error: `HTTP status ${response.status}`}));
  if (response.status === 401 || (response.status === 403 && path === 'status')) signOut();
  if (!response.ok) throw new Error(`Request failed: ${reply.error}.`);
  return reply;
}

/** @param {number} value */
const formatNumber = (value) => value.toLocaleString('en', {maximumFractionDigits: value < 10 ? 1 : 0});

/** @param {number} ms */
function formatDuration(ms) {
  const seconds = Math.max(0, Math.floor(ms / 1000));
  if (seconds < 120) return `${seconds} s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min`;
  return seconds < 172800 ? `${Math.floor(seconds / 3600)} h` : `${Math.floor(seconds / 86400)} days`;
}

/** @param {string | null} timestamp */
function formatAge(timestamp) {
  const age = (lastStatus?.now ?? Date.now()) - Date.parse(timestamp ?? '');
  return !timestamp ? 'never' : age < 3000 ? 'just now' : `${formatDuration(age)} ago`;
}

/**
 * Draws the lines on one scale, from zero to the peak value, which is shown as a label.
 * The time axis starts at the first sample, and spans at most five minutes.
 * @param {string} label @param {[className: string, points: number[][]][]} lines
 */
function createPlot(label, lines) {
  /** @param {string} tag @param {Record<string, string>} attributes */
  const createSvgElement = (tag, attributes) => {
    const element = document.createElementNS('http://www.w3.org/2000/svg', tag);
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
    return element;
  };
  const allPoints = lines.flatMap(([, points]) => points);
  const peak = Math.max(0, ...allPoints.map(([, value]) => value));
  const end = Math.max(...allPoints.map(([timestamp]) => timestamp));
  const span = Math.min(PLOT_MS, end - Math.min(...allPoints.map(([timestamp]) => timestamp))) || 1;
  const svg = createSvgElement('svg', {viewBox: '0 0 100 30', preserveAspectRatio: 'none', role: 'img'});
  svg.appendChild(createSvgElement('title', {})).textContent = `${label}, peak ${formatNumber(peak)}`;
  for (const [className, points] of lines) {
    const path = points.filter(([timestamp]) => end - timestamp <= span)
      .map(([timestamp, value]) => `${100 - (100 * (end - timestamp)) / span},${29 - (28 * value) / (peak || 1)}`)
      .join(' ');
    if (lines.length === 1) svg.append(createSvgElement('polygon', {class: className, points: `0,29 ${path} 100,29`}));
    svg.append(createSvgElement('polyline', {class: peak ? className : 'quiet', points: path}));
  }
  const peakLabel = peak ? peak.toLocaleString('en', {notation: 'compact', maximumSignificantDigits: 2}) : '';
  return createElement('figure', '', svg, createElement('figcaption', '', peakLabel));
}

/**
 * Updates only the cells that differ, so that a refresh preserves the focus and the text selection.
 * @param {string} id @param {Content[][]} rows
 */
function fillTable(id, rows) {
  const body = /** @type {HTMLTableSectionElement} */ (document.getElementById(id));
  const headings = [...(body.previousElementSibling?.querySelectorAll('th') ?? [])];
  const newRows = rows.map((row) => row.map((content, column) => {
    const isLong = id !== 'queues' && (typeof content === 'string' ? content : content.textContent ?? '').length > 40;
    const cell = createElement('td', headings[column].className || (isLong ? 'long' : ''),
      ...(content ? [content] : []));
    cell.dataset.label = headings[column].textContent ?? '';
    return cell;
  }));
  if (rows.length === 0) newRows.push([createElement('td', 'empty', body.dataset.empty ?? '')]);
  while (body.rows.length > newRows.length) body.deleteRow(-1);
  newRows.forEach((cells, index) => {
    const row = body.rows[index] ?? body.insertRow();
    if (row.cells.length !== cells.length) row.replaceChildren(...cells);
    else cells.forEach((cell, column) => cell.isEqualNode(row.cells[column]) || row.cells[column].replaceWith(cell));
  });
}

/** @param {Queue} queue @param {number} now @returns {Content[]} */
function buildQueueRow(queue, now) {
  const samples = queue.history;
  /** @param {(sample: Sample) => number} total */
  const computeRates = (total) => samples.slice(1).map((sample, i) =>
    [sample[0], (1000 * (total(sample) - total(samples[i]))) / (sample[0] - samples[i][0] || 1)]);
  const arrivalRates = computeRates(([, , arrivals]) => arrivals);
  const departureRates = computeRates(([, depth, arrivals]) => arrivals - depth);
  /** The mean of the last ten seconds. @param {number[][]} points */
  const formatRecentMean = (points) =>
    formatNumber(points.slice(-5).reduce((sum, [, value], _, all) => sum + value / all.length, 0));
  const isDeadLetterQueue = DEAD_LETTER_QUEUES.includes(queue.name);
  const link = createElement('a', '', queue.name);
  link.setAttribute('href', isDeadLetterQueue ? '#dead' : `#messages/${queue.name}`);
  return [
    queue.destination ? `to ${queue.destination}` : queue.name.includes(':') ? queue.name : link,
    createElement('span', isDeadLetterQueue && queue.depth ? 'bad' : '', formatNumber(queue.depth)),
    createPlot('Depth', [['in', [...samples, [now, queue.depth]]]]),
    createPlot('Messages per second', [['in', arrivalRates], ['out', departureRates]]),
    formatRecentMean(arrivalRates),
    formatRecentMean(departureRates),
    queue.age_ms ? formatDuration(queue.age_ms) : '–',
  ];
}

/** Rows for the peers, then for any other destination with pending messages. @param {NodeStatus} status */
function buildPeerRows(status) {
  /** @param {Queue} queue */
  const findPeer = (queue) => status.peers.find((peer) =>
    queue.destination?.toLowerCase().startsWith(`${peer.name.toLowerCase()}/`));
  /** @param {string} name @param {string} address @param {Queue[]} queues */
  const buildRow = (name, address, queues) => [name, address,
    formatNumber(queues.reduce((sum, queue) => sum + queue.depth, 0)),
    queues.find((queue) => queue.trouble)?.trouble ?? ''];
  return [
    ...status.peers.map((peer) =>
      buildRow(peer.name, peer.url, status.queues.filter((queue) => findPeer(queue) === peer))),
    ...status.queues.filter((queue) => queue.destination && !findPeer(queue))
      .map((queue) =>
        buildRow(queue.destination?.includes('://') ? 'A broker' : 'Other', queue.destination ?? '', [queue])),
  ];
}

/** @param {UnresolvedTransaction} tx */
function describeAction(tx) {
  if (tx.state === 'running') return 'Check why the job is slow.';
  if (tx.state === 'waiting') return 'Restore the connection. Recovery then resolves the transaction.';
  return createElement('span', '',
    tx.state === 'foreign' ? 'Restart the coordinator. If it is permanently lost, check' : 'Check',
    ' which side has the items, and run ',
    createElement('code', '', `qbridge tx resolve ${tx.id || 'ID'} --commit`), ' or ',
    createElement('code', '', '--rollback'));
}

/** @param {NodeStatus} status */
function showOverview(status) {
  const banner = [createElement('h2', '', status.healthy ? 'Healthy' : 'Unhealthy')];
  if (!status.healthy)
    banner.push(createElement('ul', '', ...status.problems.map((problem) => createElement('li', '', problem))));
  getElement('health').className = `card ${status.healthy ? 'good' : 'bad'}`;
  if (getElement('health').textContent !== banner.map((part) => part.textContent).join(''))
    getElement('health').replaceChildren(...banner);

  fillTable('queues', status.queues.map((queue) => buildQueueRow(queue, status.now)));
  fillTable('jobs', status.jobs.map((job) => [job.name, job.schedule,
    createElement('span', `badge ${{stalled: 'bad', running: 'good'}[job.state] ?? 'quiet'}`, job.state),
    formatAge(job.last_success), job.last_error ? `${formatAge(job.last_failure)}: ${job.last_error}` : '']));
  fillTable('peers', buildPeerRows(status));
  // Omit a transaction that a job or a peer prepared recently, which is still in progress.
  fillTable('unsettled', status.unsettled.filter((tx) => tx.age_ms > 3000 || ['waiting', 'in-doubt'].includes(tx.state))
    .map((tx) => [createElement('code', '', tx.id), formatDuration(tx.age_ms),
      tx.place ? `${tx.place}: ${tx.reason}` : tx.reason, describeAction(tx)]));
}

/** @param {Message} message @param {Content} title */
function createMessageCard(message, title) {
  const body = message.body ?? `(binary, as base64) ${message.body_base64}`;
  const properties = [`sent ${formatAge(message.sent_at)}`, `priority ${message.priority}`,
    `attempts ${message.attempts}`,
    ...Object.entries(message.headers).filter(([name]) => !name.startsWith('dead-')).map((pair) => pair.join(': '))];
  const text = createElement('pre', '', body.length > MAX_BODY_CHARACTERS
    ? `${body.slice(0, MAX_BODY_CHARACTERS)}\n`
      + `… and ${formatNumber(body.length - MAX_BODY_CHARACTERS)} more characters`
    : body);
  return createElement('article', '', createElement('p', '', title, ' ', createElement('code', 'quiet', message.id)),
    createElement('p', 'quiet', properties.join(' · ')), text);
}

/** @param {string} queue @param {Record<string, string>} selection @returns {Promise<Message[]>} */
async function peekMessages(queue, selection) {
  const parameters = Object.entries({...selection, limit: `${MAX_MESSAGES}`}).filter(([, value]) => value);
  const path = `queues/${encodeURIComponent(queue)}/messages?${new URLSearchParams(parameters)}`;
  return (await sendRequest(path)).messages;
}

/** @param {string} id @param {HTMLElement[]} cards @param {string} emptyText @param {boolean} hasMore */
function fillList(id, cards, emptyText, hasMore) {
  const note = cards.length === 0 ? emptyText : hasMore ? `These are the first ${cards.length}.` : '';
  getElement(id).replaceChildren(...cards, ...(note ? [createElement('p', 'quiet', note)] : []));
}

async function showMessages() {
  const queue = getElement('queue').value;
  const selector = {subject: getElement('subject').value, match: getElement('match').value};
  const messages = queue ? await peekMessages(queue, selector) : [];
  const cards = messages.map((message) => createMessageCard(message, createElement('strong', '', message.subject)));
  fillList('found', cards, 'No message is ready.', messages.length === MAX_MESSAGES);
}

const getDeadLetterQueues = () => lastStatus?.queues.filter((queue) => DEAD_LETTER_QUEUES.includes(queue.name)) ?? [];
const countDeadLetters = () => getDeadLetterQueues().reduce((sum, queue) => sum + queue.depth, 0);

/** @param {string[]} paths */
async function requeueMessages(paths) {
  const results = await Promise.all(paths.map((path) => sendRequest(path, 'POST')));
  const moved = results.reduce((sum, result) => sum + result.moved, 0);
  const reason = results.find((result) => result.left)?.reason;
  showNotice(`Requeued ${formatNumber(moved)}.${reason ? ` Some messages cannot be requeued: ${reason}.` : ''}`,
    Boolean(reason));
  getElement('dead-title').focus();
  await refreshStatus();
}

async function showDeadLetters() {
  const state = getDeadLetterQueues().map((queue) => `${queue.depth}/${queue.arrivals}`).join();
  if (state === renderedDeadLetterState) return;
  renderedDeadLetterState = state;
  const cards = [];
  for (const {name} of getDeadLetterQueues()) {
    for (const message of await peekMessages(name, {})) {
      const {'dead-origin': origin, 'dead-reason': reason} = message.headers;
      const card = createMessageCard(message,
        createElement('span', '', createElement('strong', 'bad', reason ?? ''), ` from ${origin}`));
      const button = card.appendChild(createElement('button', '', 'Requeue'));
      button.id = `requeue-${message.id}`;
      button.setAttribute('aria-label', `Requeue ${message.id}`);
      button.onclick = () => runWithErrorNotice(() => requeueMessages([`queues/${name}/requeue?id=${message.id}`]));
      cards.push(card);
    }
  }
  const focused = document.activeElement?.id;
  fillList('letters', cards, 'There are no dead letters.', cards.length < countDeadLetters());
  if (focused) getElement(focused)?.focus();
}

const getPageName = () => ['messages', 'dead'].find((name) => location.hash.startsWith(`#${name}`)) ?? 'overview';

function updateLayout() {
  getElement('sign-in').hidden = sessionStorage.getItem('token') !== null;
  getElement('menu').hidden = !lastStatus;
  for (const name of ['overview', 'messages', 'dead']) getElement(name).hidden = !lastStatus || name !== getPageName();
  for (const link of getElement('menu').querySelectorAll('a'))
    link.ariaCurrent = link.hash === `#${getPageName()}` ? 'page' : null;
  getElement('node').textContent = lastStatus?.node ?? '';
  getElement('dead-count').hidden = getElement('requeue-all').hidden = countDeadLetters() === 0;
  getElement('dead-count').textContent = formatNumber(countDeadLetters());
}

async function refreshStatus() {
  const token = sessionStorage.getItem('token');
  if (token === null) return;
  const wasDisconnected = isDisconnected;
  isDisconnected = true;
  const status = /** @type {NodeStatus} */ (await sendRequest('status'));
  isDisconnected = false;
  if (sessionStorage.getItem('token') !== token) return;
  if (wasDisconnected) showNotice('');
  lastStatus = status;
  updateLayout();
  showOverview(status);
  if (getPageName() === 'dead') await showDeadLetters();
}

async function showPage() {
  showNotice('');
  renderedDeadLetterState = '';
  updateLayout();
  await refreshStatus();
  if (!lastStatus || getPageName() !== 'messages') return;
  const selectedName = location.hash.split('/')[1] ?? getElement('queue').value;
  getElement('queue').replaceChildren(...lastStatus.queues.filter(({name}) => !name.includes(':'))
    .map(({name}) => new Option(name, name, false, name === selectedName)));
  await showMessages();
}

function signOut() {
  sessionStorage.removeItem('token');
  lastStatus = null;
  for (const id of ['found', 'letters']) getElement(id).replaceChildren();
  updateLayout();
  getElement('token').focus();
}

getElement('sign-in').onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.setItem('token', getElement('token').value.replace(/[^!-~]/g, ''));
  getElement('token').value = '';
  runWithErrorNotice(async () => {
    await showPage();
    getElement('menu').querySelector('a')?.focus();
  });
};
getElement('browse').onsubmit = getElement('queue').onchange = (/** @type {Event} */ event) => {
  event.preventDefault();
  showNotice('');
  runWithErrorNotice(showMessages);
};
getElement('requeue-all').onclick = () => {
  if (confirm(`Requeue all ${formatNumber(countDeadLetters())} dead letters?`))
    runWithErrorNotice(() => requeueMessages(getDeadLetterQueues().map(({name}) => `queues/${name}/requeue`)));
};
getElement('sign-out').onclick = signOut;
window.onhashchange = () => runWithErrorNotice(showPage);

(async () => {
  await runWithErrorNotice(showPage);
  if (!lastStatus) getElement('token').focus();
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
    if (!document.hidden) await runWithErrorNotice(refreshStatus);
  }
})();
